/* Makes the mistake that its first argument names. A test finds each line by the name in its comment. */
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct node {
    int values[100];
    struct node *next;
};

static struct node *volatile nowhere;
static void (*volatile no_function)(void);
static volatile size_t length = 1000;

static int recurse(int depth) {
    volatile char frame[1000];
    frame[depth % 1000] = 1;
    return recurse(depth + 1) + frame[0]; /* recursion */
}

static void *make_mistake(void *pointer) {
    char **arguments = pointer;
    const char *name = arguments[1];
    char line[1000];
    puts("first line\nsecond line");
    puts("last line");
    if (!strcmp(name, "argument")) printf("%d\n", atoi(arguments[2])); /* argument */
    if (!strcmp(name, "file")) fgets(line, 100, fopen("absent.txt", "r")); /* file */
    if (!strcmp(name, "field")) nowhere->next = NULL; /* field */
    if (!strcmp(name, "constant")) *(int *)NULL = 1; /* constant */
    if (!strcmp(name, "copy")) write(1, memcpy(line, nowhere, length), 1); /* copy */
    if (!strcmp(name, "fill")) memset(nowhere, 1, length); /* fill */
    if (!strcmp(name, "write")) write(1, nowhere, length); /* write */
    if (!strcmp(name, "function")) no_function(); /* function */
    if (!strcmp(name, "recursion")) printf("%d\n", recurse(0));
    if (!strcmp(name, "assert")) assert(length == 0); /* assert */
    if (!strcmp(name, "exit")) exit(7);
    if (!strcmp(name, "large")) nowhere = malloc(5L << 30);
    if (!strcmp(name, "memory")) {
        for (;;) nowhere = memset(malloc(1 << 20), 1, 1 << 20);
    }
    if (!strcmp(name, "deadlock")) {
        pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
        pthread_mutex_lock(&mutex);
        pthread_mutex_lock(&mutex); /* deadlock */
    }
    return NULL;
}

int main(int count, char **arguments) {
#ifdef IN_THREAD
    /* The main thread never ends by itself. */
    pthread_t thread;
    pthread_create(&thread, NULL, make_mistake, arguments);
    while (length) {
    }
#else
    make_mistake(arguments);
#endif
    return 0;
}

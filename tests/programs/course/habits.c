/* Habits that the standards do not allow, but that work with glibc and gcc when it does not optimise. */
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <stdlib.h>

static int is_ready, data;

static void *produce(void *unused) {
    usleep(10000);
    data = 42;
    is_ready = 1;
    return NULL;
}

int main(int count, char **arguments) {
    int n = 10;
    while (getopt(count, arguments, "n:") != -1) n = atoi(optarg);
    printf("size=%d n=%ld of %d\n", sizeof(double), n, n);
    printf("%s has %d of %d\n", arguments[optind], strlen(arguments[optind]), n);

    char line[100] = "numbers:";
    for (int i = 0; i < 3; i++) sprintf(line, "%s %d", line, i);
    long long wide;
    sscanf("12345678901", "%Ld", &wide);
    printf("%s, share (%): %.1f%\n", line, 2.5);
    printf("%Ld %d\n", wide, snprintf(line, 5, "") + line[0]);

    int smallest = INFINITY;
    printf("%d\n", n < smallest ? n : smallest);

    pthread_t thread;
    pthread_create(&thread, NULL, produce, NULL);
    while (!is_ready) {
    }
    printf("%d\n", data);
    return 0;
}

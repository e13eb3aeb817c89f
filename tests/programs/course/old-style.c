/* A program that gcc accepts with warnings: it lacks headers, and its functions have loose types. */
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>

static jmp_buf retry;

void without_argument() { puts("no argument"); }
void without_result(void *text) { puts(text); }
int with_int(int number) { return printf("%d\n", number); }

twice(number) { return 2 * number; }

void fail(int attempt) { longjmp(retry, attempt); }

void main(int count, char **arguments, char **environment) {
    srand(getpid());
    usleep(1);
    printf("%d %d %d\n", atoi("21") + twice(2), toupper('a'), environment != NULL);

    pthread_t thread;
    pthread_create(&thread, NULL, (void *)without_argument, NULL);
    pthread_join(thread, NULL);
    pthread_create(&thread, NULL, without_result, "no result");
    pthread_join(thread, NULL);
    pthread_create(&thread, NULL, with_int, 7);
    pthread_join(thread, NULL);

    int attempt = setjmp(retry);
    printf("attempt %d\n", attempt);
    if (attempt < 2) fail(attempt + 1);
    exit(0);
}

/* Uses pthreads as a course does. Its output does not depend on the order in which the threads run. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { THREADS = 600, ROUNDS = 100 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t barrier;
static sem_t started;
static long total;
static __thread long own = 5;
static int shared_file;

static void leave(long result) { pthread_exit((void *)result); }

static void *add(void *number) {
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < ROUNDS; i++) {
        pthread_mutex_lock(&mutex);
        total += (long)number << 20;
        pthread_mutex_unlock(&mutex);
        own++;
        free(malloc(i));
    }
    write(shared_file, "x", 1);
    leave(own);
    return NULL;
}

static void say(void *text) { puts(text); }

static void *with_large_stack(void *unused) {
    volatile char large[4 << 20];
    large[0] = 1;
    pthread_cleanup_push(say, "cleaned up");
    leave(large[0]);
    pthread_cleanup_pop(0);
    return NULL;
}

/* Sleeps for ever, which must not keep the other threads from printing. */
static void *doze(void *unused) {
    sem_post(&started);
    sleep(1000000);
    return NULL;
}

static void *outlive(void *unused) {
    usleep(20000);
    puts("after main");
    exit(0);
}

int main(void) {
    pthread_t threads[THREADS], thread;
    sem_init(&started, 0, 0);
    pthread_create(&thread, NULL, doze, NULL);
    sem_wait(&started);

    shared_file = open("threads.txt", O_CREAT | O_TRUNC | O_WRONLY, 0644);
    pthread_barrier_init(&barrier, NULL, THREADS);
    for (long i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, add, (void *)i);
    long results = 0;
    for (int i = 0; i < THREADS; i++) {
        void *result;
        pthread_join(threads[i], &result);
        results += (long)result;
    }
    printf("%ld %ld %ld %ld\n", total, results, own, lseek(shared_file, 0, SEEK_END));

    pthread_create(&thread, NULL, with_large_stack, NULL);
    pthread_join(thread, NULL);

    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    pthread_mutex_lock(&mutex);
    printf("%d\n", pthread_cond_timedwait(&never, &mutex, &now) == ETIMEDOUT);

    pthread_create(&thread, NULL, outlive, NULL);
    pthread_exit(NULL);
}

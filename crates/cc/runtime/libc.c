/* What unchanged Linux programs expect, and WASI's libraries lack or do otherwise. A program's own definitions win. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WEAK __attribute__((weak))

/* The same numbers as on Linux, so that a seeded simulation has its native result. Each is the sum of those 3 and 31
 * places before it, and the first 31 come from the minimal standard generator. */
enum { LONG_LAG = 31, SHORT_LAG = 3 };
static uint32_t past[LONG_LAG];
static int front = -1;

static long draw(void) {
    int rear = front < SHORT_LAG ? front + LONG_LAG - SHORT_LAG : front - SHORT_LAG;
    uint32_t sum = past[front] += past[rear];
    front = front + 1 == LONG_LAG ? 0 : front + 1;
    return sum >> 1;
}

static void sow(unsigned seed) {
    past[0] = seed ? seed : 1;
    for (int i = 1; i < LONG_LAG; i++) {
        int64_t next = 16807 * (int64_t)(int32_t)past[i - 1] % INT32_MAX;
        past[i] = next < 0 ? next + INT32_MAX : next;
    }
    front = SHORT_LAG;
    for (int i = 0; i < 10 * LONG_LAG; i++) draw();
}

static long next_random(void) {
    if (front < 0) sow(1);
    return draw();
}

WEAK void srand(unsigned seed) { sow(seed); }
WEAK void srandom(unsigned seed) { sow(seed); }
WEAK int rand(void) { return next_random(); }
WEAK long random(void) { return next_random(); }

/* Three steps of C's sample generator give 11, 10 and 10 bits. */
WEAK int rand_r(unsigned *seed) {
    int result = 0;
    for (int step = 0; step < 3; step++) {
        *seed = *seed * 1103515245 + 12345;
        result = result << 10 ^ (*seed >> 16 & (step ? 1023 : 2047));
    }
    return result;
}

WEAK int gethostname(char *name, size_t bytes) {
    const char *node = getenv("SLURMD_NODENAME");
    return (size_t)snprintf(name, bytes, "%s", node ? node : "localhost") < bytes ? 0 : -1;
}

/* WASI has no clock of CPU time. These give the monotonic one, as clock() does, where they would leave garbage. */
WEAK const uint32_t _CLOCK_PROCESS_CPUTIME_ID = 1, _CLOCK_THREAD_CPUTIME_ID = 1;

/* Each is one instruction, which the host carries out faster than the C library's loop. */
WEAK void *memcpy(void *to, const void *from, size_t bytes) { return __builtin_memcpy(to, from, bytes); }
WEAK void *memmove(void *to, const void *from, size_t bytes) { return __builtin_memmove(to, from, bytes); }
WEAK void *memset(void *to, int byte, size_t bytes) { return __builtin_memset(to, byte, bytes); }

/* The one thread ends with the program. */
int __cxa_atexit(void (*destroy)(void *), void *object, void *library);
WEAK int __cxa_thread_atexit(void (*destroy)(void *), void *object, void *library) { return __cxa_atexit(destroy, object, library); }

/* C++ with try and catch builds, and runs until something is thrown. */
WEAK void *__cxa_allocate_exception(size_t bytes) { return malloc(bytes); }

WEAK void __cxa_throw(void *exception, const char *const *type, void (*destroy)(void *)) {
    fflush(stdout);
    fprintf(stderr, "a C++ exception of the type %s was thrown, and a guest cannot catch one\n", type[1]);
    abort();
}

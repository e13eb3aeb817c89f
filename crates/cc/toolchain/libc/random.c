/* Gives the same random numbers as glibc, so that a seeded simulation has its native result. The functions are weak, so
 * that a program can define some of them itself. */
#include <stdint.h>
#include <stdlib.h>

#include "lock.h"

/* Each number is the sum of those 3 and 31 places before it. The first 31 come from the minimal standard generator. */
enum { LONG_LAG = 31, SHORT_LAG = 3, UNSEEDED = -1 };
static uint32_t history[LONG_LAG];
static int front = UNSEEDED;
static volatile int lock[1];

static long advance(void) {
    int rear = (front + LONG_LAG - SHORT_LAG) % LONG_LAG;
    history[front] += history[rear];
    uint32_t sum = history[front];
    front = (front + 1) % LONG_LAG;
    return sum >> 1;
}

static void fill_history(unsigned seed) {
    history[0] = seed ? seed : 1;
    for (int i = 1; i < LONG_LAG; i++) {
        int64_t next = 16807 * (int64_t)(int32_t)history[i - 1] % INT32_MAX;
        history[i] = next < 0 ? next + INT32_MAX : next;
    }
    front = SHORT_LAG;
    for (int i = 0; i < 10 * LONG_LAG; i++) {
        advance();
    }
}

static void set_seed(unsigned seed) {
    LOCK(lock);
    fill_history(seed);
    UNLOCK(lock);
}

static long next_random(void) {
    LOCK(lock);
    if (front == UNSEEDED) {
        fill_history(1);
    }
    long number = advance();
    UNLOCK(lock);
    return number;
}

weak void srand(unsigned seed) { set_seed(seed); }
weak void srandom(unsigned seed) { set_seed(seed); }
weak int rand(void) { return next_random(); }
weak long random(void) { return next_random(); }

/* Three steps of the C standard's sample generator give 11, 10 and 10 bits. */
weak int rand_r(unsigned *seed) {
    int result = 0;
    for (int step = 0; step < 3; step++) {
        *seed = *seed * 1103515245 + 12345;
        result = result << 10 ^ (*seed >> 16 & (step ? 1023 : 2047));
    }
    return result;
}

/* Atomic operations on values of more than 8 bytes, which the compiler calls. An OpenMP reduction of a long double or a
 * complex number needs them. One lock serves all values. */
#include <stdbool.h>
#include <string.h>

#include "lock.h"

static volatile int lock[1];

/* The compiler reserves these names, so they can be given only to the linker. */
void load(size_t bytes, void *object, void *result, int order) __asm__("__atomic_load");
void store(size_t bytes, void *object, void *value, int order) __asm__("__atomic_store");
void exchange(size_t bytes, void *object, void *value, void *result, int order) __asm__("__atomic_exchange");
bool compare_exchange(size_t bytes, void *object, void *expected, void *value, int success_order, int failure_order)
    __asm__("__atomic_compare_exchange");

void load(size_t bytes, void *object, void *result, int order) {
    LOCK(lock);
    memcpy(result, object, bytes);
    UNLOCK(lock);
}

void store(size_t bytes, void *object, void *value, int order) {
    LOCK(lock);
    memcpy(object, value, bytes);
    UNLOCK(lock);
}

void exchange(size_t bytes, void *object, void *value, void *result, int order) {
    char previous[bytes];
    LOCK(lock);
    memcpy(previous, object, bytes);
    memcpy(object, value, bytes);
    UNLOCK(lock);
    memcpy(result, previous, bytes);
}

bool compare_exchange(size_t bytes, void *object, void *expected, void *value, int success_order, int failure_order) {
    LOCK(lock);
    bool is_equal = memcmp(object, expected, bytes) == 0;
    if (is_equal) {
        memcpy(object, value, bytes);
    } else {
        memcpy(expected, object, bytes);
    }
    UNLOCK(lock);
    return is_equal;
}

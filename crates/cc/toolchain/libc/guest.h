/* Declarations that the files of this directory share. */
#include <stdint.h>

/* The addresses below this one are inaccessible. The main thread's stack lies directly above them. */
#define NULL_PAGE_BYTES 65536

/* A function without calls may use this much stack without moving the stack pointer. */
#define RED_ZONE_BYTES 128

typedef void *thread_function(void *);

void __set_stack_limit(uintptr_t limit);

/* Records the lowest address that the calling thread's stack may use. */
static inline void __set_stack_bottom(uintptr_t bottom) { __set_stack_limit(bottom + RED_ZONE_BYTES); }

/* The C++ library defines this function, so it exists only in a program that can throw. */
__attribute__((__weak__)) void *__terminate_if_uncaught(thread_function *function, void *argument);

/* Runs the outermost function of a thread. */
static inline void *__run_outermost(thread_function *function, void *argument) {
    if (__terminate_if_uncaught) {
        return __terminate_if_uncaught(function, argument);
    }
    return function(argument);
}

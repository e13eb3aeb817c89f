/* Waits for a value to change. WebAssembly's instruction for that traps in a program without threads. */
#include <stdint.h>
#include <time.h>

#include "libc.h"

enum { VALUE_DIFFERS = 1, TIMED_OUT = 2 };

/* The runner recognises this function's name in a backtrace. */
__attribute__((noinline)) void __deadlock(void) { __builtin_trap(); }

int __wait_for_change(int *address, int expected, int64_t timeout_ns) {
    if (libc.threaded) {
        return __builtin_wasm_memory_atomic_wait32(address, expected, timeout_ns);
    }
    if (*address != expected) {
        return VALUE_DIFFERS;
    }
    if (timeout_ns < 0) {
        __deadlock();
    }
    struct timespec pause = {timeout_ns / 1000000000, timeout_ns % 1000000000};
    nanosleep(&pause, NULL);
    return TIMED_OUT;
}

/* Grows the memory for malloc. The build makes sbrk call this. */
#include <stdint.h>

/* A guest's 4 GiB, in pages of 64 KiB. */
#define PAGES_MAX 65536
/* A request for a terabyte comes from a wrong size, and fails natively too. */
#define ABSURD_PAGES ((uintptr_t)1 << 24)

/* The runner recognises this function's name in a backtrace. */
__attribute__((noinline)) void __address_space_full(void) { __builtin_trap(); }

/* Returns the number of pages that the memory had, or -1. */
uintptr_t __grow_memory(uintptr_t pages) {
    if (pages >= ABSURD_PAGES) {
        return -1;
    }
    if (__builtin_wasm_memory_size(0) + pages > PAGES_MAX) {
        __address_space_full();
    }
    return __builtin_wasm_memory_grow(0, pages);
}

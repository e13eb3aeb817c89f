/* The entry point of a guest. It replaces crt1.o. */
#include <stdint.h>
#include <stdlib.h>

#include "guest.h"

void __wasi_init_tp(void);
void __wasm_call_ctors(void);
int __main_void(void);

/* The runner makes the null page inaccessible in a module that has this export. */
__attribute__((export_name("turno_null_page"))) void __turno_null_page(void) {}

/* `turno cc` inserts a call to this function wherever the stack grows past its limit. */
__attribute__((used)) void __stack_overflow(void) { __builtin_trap(); }

/* A backtrace ends at this function. */
__attribute__((noinline)) static void *run_program(void *unused) {
    __wasm_call_ctors();
    exit(__main_void());
}

__attribute__((export_name("_start"))) void _start(void) {
    __set_stack_bottom(NULL_PAGE_BYTES);
    __wasi_init_tp();
    __run_outermost(run_program, NULL);
}

/* Runs a thread's function, and implements pthread_exit, which wasi-libc lacks. */
#include <setjmp.h>
#include <stdlib.h>
#include <time.h>

#include "guest.h"
#include "libc.h"
#include "pthread_impl.h"

struct call {
    thread_function *function;
    void *argument;
};

/* Where pthread_exit jumps to. It is null in the main thread. */
static _Thread_local jmp_buf *exit_point;
static _Thread_local void *exit_result;

/* Programs often start a thread with a function of another type, such as `void work()`. That works natively and traps
 * in WebAssembly, so `turno cc` replaces the body of this function with one that converts the call. */
__attribute__((noinline)) void *__call_thread_function(thread_function *function, void *argument);

static void *make_call(void *pointer) {
    struct call *call = pointer;
    return __call_thread_function(call->function, call->argument);
}

void *__run_thread(thread_function *function, void *argument) {
    pthread_t self = __pthread_self();
    __set_stack_bottom((uintptr_t)self->stack - self->stack_size);

    jmp_buf point;
    if (setjmp(point)) {
        return exit_result;
    }
    exit_point = &point;
    struct call call = {function, argument};
    return __run_outermost(make_call, &call);
}

static void run_cleanup_handlers(void) {
    pthread_t self = __pthread_self();
    while (self->cancelbuf) {
        struct __ptcb *handler = self->cancelbuf;
        self->cancelbuf = handler->__next;
        handler->__f(handler->__x);
    }
}

static void wait_for_other_threads(void) {
    const struct timespec pause = {.tv_nsec = 1000000};
    while (__atomic_load_n(&libc.threads_minus_1, __ATOMIC_SEQ_CST) > 0) {
        nanosleep(&pause, NULL);
    }
}

_Noreturn void pthread_exit(void *result) {
    /* The handlers' records are on the stack that the jump discards. */
    run_cleanup_handlers();
    if (exit_point) {
        exit_result = result;
        longjmp(*exit_point, 1);
    }
    wait_for_other_threads();
    exit(0);
}

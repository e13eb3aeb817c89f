# The export that the runner calls in each new thread. It replaces wasi-libc's version for wasm32.
# Its arguments are the thread's id, and the 32-bit address of pthread_create's `struct start_args`.
	.globaltype	__stack_pointer, i64
	.globaltype	__tls_base, i64
	.functype	__wasi_thread_start_C (i32, i64) -> ()

	.text
	.export_name	wasi_thread_start, wasi_thread_start
	.globl	wasi_thread_start
wasi_thread_start:
	.functype	wasi_thread_start (i32, i32) -> ()
	.local	i64
	local.get	1
	i64.extend_i32_u
	local.set	2

	# The first two fields of the structure are the stack and the thread-local storage.
	local.get	2
	i64.load	0
	global.set	__stack_pointer
	local.get	2
	i64.load	8
	global.set	__tls_base

	local.get	0
	local.get	2
	call	__wasi_thread_start_C

	# An exiting thread holds the lock of the thread list. Once that is released, another thread may
	# free this one's stack, so C code cannot release it.
	i64.const	__thread_list_lock
	i32.const	0
	i32.atomic.store	0
	i64.const	__thread_list_lock
	i32.const	-1
	memory.atomic.notify	0
	drop
	end_function

# The lowest value that the calling thread's stack pointer may take. `turno cc` inserts the checks.
	.globaltype	__stack_limit, i64
	.globl	__stack_limit
__stack_limit:

	.text
	.globl	__set_stack_limit
__set_stack_limit:
	.functype	__set_stack_limit (i64) -> ()
	local.get	0
	global.set	__stack_limit
	end_function

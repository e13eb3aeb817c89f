# The tags with which C++ exceptions and longjmp are thrown. The compiler only refers to them.
	.globl	__cpp_exception
	.tagtype	__cpp_exception i64
__cpp_exception:

	.globl	__c_longjmp
	.tagtype	__c_longjmp i64
__c_longjmp:

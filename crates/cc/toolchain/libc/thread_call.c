/* This function has a file of its own, so that the compiler assumes nothing about it. See thread_exit.c. */
#include "guest.h"

void *__call_thread_function(thread_function *function, void *argument) { return function(argument); }

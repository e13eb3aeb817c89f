#ifdef __cplusplus
extern "C" {
#endif
__attribute__((__noreturn__)) void pthread_exit(void *);
/* libstdc++ needs this declaration. There is no such function, so a program that calls it does not link. */
int pthread_cancel(pthread_t);
#ifdef __cplusplus
}
#endif

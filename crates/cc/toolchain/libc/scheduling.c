/* Hints to the scheduler. They change no result, so they are accepted and the node decides as before. */
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>

int __task_cpus(void);

weak int pthread_attr_setscope(pthread_attr_t *attributes, int scope) {
    return scope == PTHREAD_SCOPE_SYSTEM ? 0 : ENOTSUP;
}

weak int pthread_setconcurrency(int level) { return level < 0 ? EINVAL : 0; }

/* The task's CPUs are numbered from zero. */
weak int sched_getaffinity(pid_t pid, size_t bytes, cpu_set_t *cpus) {
    memset(cpus, 0, bytes);
    for (int cpu = 0; cpu < __task_cpus(); cpu++) {
        CPU_SET_S(cpu, bytes, cpus);
    }
    return 0;
}

weak int pthread_getaffinity_np(pthread_t thread, size_t bytes, cpu_set_t *cpus) {
    return sched_getaffinity(0, bytes, cpus);
}

weak int sched_setaffinity(pid_t pid, size_t bytes, const cpu_set_t *cpus) { return 0; }
weak int pthread_setaffinity_np(pthread_t thread, size_t bytes, const cpu_set_t *cpus) { return 0; }

/* A guest cannot learn which CPU it runs on. */
weak int sched_getcpu(void) {
    errno = ENOSYS;
    return -1;
}

int __sched_cpucount(size_t bytes, const cpu_set_t *cpus) {
    int count = 0;
    for (size_t cpu = 0; cpu < 8 * bytes; cpu++) {
        count += CPU_ISSET_S(cpu, bytes, cpus);
    }
    return count;
}

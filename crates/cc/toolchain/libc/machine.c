/* What a program can ask about its process and its node. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sysinfo.h>
#include <unistd.h>

/* Linux's process ids are below this number. */
#define PID_LIMIT 4194304

/* Returns the number of CPUs that the task has. The build makes sysconf call this. */
int __task_cpus(void) {
    const char *text = getenv("SLURM_CPUS_PER_TASK");
    int cpus = text ? atoi(text) : 1;
    return cpus > 0 ? cpus : 1;
}

weak int get_nprocs(void) { return __task_cpus(); }
weak int get_nprocs_conf(void) { return __task_cpus(); }

weak int gethostname(char *name, size_t bytes) {
    const char *node = getenv("SLURMD_NODENAME");
    if ((size_t)snprintf(name, bytes, "%s", node ? node : "localhost") >= bytes) {
        errno = ENAMETOOLONG;
        return -1;
    }
    return 0;
}

/* Programs use their process id as a seed or in a file's name, so it must differ between tasks. */
weak pid_t getpid(void) {
    static pid_t pid;
    if (!__atomic_load_n(&pid, __ATOMIC_SEQ_CST)) {
        unsigned random;
        getentropy(&random, sizeof random);
        __sync_val_compare_and_swap(&pid, 0, 2 + random % (PID_LIMIT - 2));
    }
    return pid;
}

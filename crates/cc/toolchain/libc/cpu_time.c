/* The clocks of CPU time, in the units that they have on Linux. */
#include <common/clock.h>
#include <errno.h>
#include <sys/resource.h>
#include <sys/times.h>
#include <time.h>

/* The ticks of times() in a second, which sysconf(_SC_CLK_TCK) gives. */
#define TICKS_PER_SECOND 100

const struct __clockid _CLOCK_PROCESS_CPUTIME_ID = {__WASI_CLOCKID_PROCESS_CPUTIME_ID};
const struct __clockid _CLOCK_THREAD_CPUTIME_ID = {__WASI_CLOCKID_THREAD_CPUTIME_ID};

/* Returns a clock's time in units of which a second has `per_second`, or -1. */
static long read_clock(clockid_t clock, long per_second) {
    struct timespec now;
    if (__clock_gettime(clock, &now) != 0) {
        return -1;
    }
    return now.tv_sec * per_second + now.tv_nsec / (1000000000 / per_second);
}

weak clock_t clock(void) { return read_clock(CLOCK_PROCESS_CPUTIME_ID, CLOCKS_PER_SEC); }

weak clock_t times(struct tms *usage) {
    if (usage) {
        *usage = (struct tms){.tms_utime = read_clock(CLOCK_PROCESS_CPUTIME_ID, TICKS_PER_SECOND)};
    }
    return read_clock(CLOCK_MONOTONIC, TICKS_PER_SECOND);
}

weak int getrusage(int who, struct rusage *usage) {
    *usage = (struct rusage){0};
    if (who == RUSAGE_CHILDREN) {
        return 0;
    }
    if (who != RUSAGE_SELF) {
        errno = EINVAL;
        return -1;
    }
    long microseconds = read_clock(CLOCK_PROCESS_CPUTIME_ID, 1000000);
    usage->ru_utime = (struct timeval){microseconds / 1000000, microseconds % 1000000};
    usage->ru_maxrss = __builtin_wasm_memory_size(0) * 64;
    return 0;
}

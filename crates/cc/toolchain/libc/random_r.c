/* glibc's reentrant forms of drand48, with which threads keep one generator each. */
#define _GNU_SOURCE
#include <stdlib.h>

int srand48_r(long seed, struct drand48_data *state) {
    state->__x[0] = 0x330e;
    state->__x[1] = seed;
    state->__x[2] = seed >> 16;
    return 0;
}

int drand48_r(struct drand48_data *state, double *result) {
    *result = erand48(state->__x);
    return 0;
}

int lrand48_r(struct drand48_data *state, long *result) {
    *result = nrand48(state->__x);
    return 0;
}

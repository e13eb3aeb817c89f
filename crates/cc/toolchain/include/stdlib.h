#if !defined(__TURNO_STDLIB_H) && (defined(_GNU_SOURCE) || defined(_BSD_SOURCE))
#define __TURNO_STDLIB_H
/* Programs rely on glibc's stdlib.h to include this header. */
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

struct drand48_data {
    unsigned short __x[3];
};

int srand48_r(long, struct drand48_data *);
int drand48_r(struct drand48_data *, double *);
int lrand48_r(struct drand48_data *, long *);
void *valloc(size_t);

#ifdef __cplusplus
}
#endif
#endif

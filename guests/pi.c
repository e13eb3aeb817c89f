/* Pi as the integral of 4 / (1 + x^2) from 0 to 1, by the midpoint rule.
 *
 *     pi.wasm [INTERVALS]
 */
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    long long intervals = 10000000;
    if (argc > 1) {
        char *end;
        intervals = strtoll(argv[1], &end, 10);
        if (argc > 2 || errno || *end || intervals < 1) {
            fprintf(stderr, "usage: %s [INTERVALS], a whole number from 1\n", argv[0]);
            return 2;
        }
    }
    double width = 1.0 / (double)intervals, sum = 0;
    for (long long i = 0; i < intervals; i++) {
        double x = ((double)i + 0.5) * width;
        sum += 4 / (1 + x * x);
    }
    double pi = sum * width;
    printf("pi is about %.12f (%lld intervals, error %.1e)\n", pi, intervals, fabs(pi - acos(-1)));
    return 0;
}

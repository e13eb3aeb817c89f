/* Heat spreading through a square plate whose top edge is held at 100 degrees and whose other
 * edges at 0, by Jacobi iteration. The result is a picture in the PPM format.
 *
 *     heat.wasm [SIZE [STEPS [FILE]]]
 */
#include <stdio.h>
#include <stdlib.h>

enum { SIZE_MAX_CELLS = 10000, HOT = 100 };

static long number(const char *text, long least, long most) {
    char *end;
    long value = strtol(text, &end, 10);
    if (*end || value < least || value > most) {
        fprintf(stderr, "%s is not a number from %ld to %ld\n", text, least, most);
        exit(2);
    }
    return value;
}

static void step(size_t size, const double *restrict now, double *restrict next) {
    for (size_t row = 1; row + 1 < size; row++)
        for (size_t at = row * size + 1; at + 1 < (row + 1) * size; at++)
            next[at] = (now[at - 1] + now[at + 1] + now[at - size] + now[at + size]) / 4;
}

/* Black through red and yellow to white. */
static int draw(const char *name, size_t size, const double *plate) {
    FILE *file = fopen(name, "wb");
    if (!file) return -1;
    fprintf(file, "P6\n%zu %zu\n255\n", size, size);
    for (size_t at = 0; at < size * size; at++)
        for (int channel = 0; channel < 3; channel++) {
            double level = 3 * plate[at] / HOT - channel;
            fputc(level < 0 ? 0 : level > 1 ? 255 : (int)(255 * level), file);
        }
    int failed = ferror(file);
    return fclose(file) || failed ? -1 : 0;
}

int main(int argc, char **argv) {
    size_t size = argc > 1 ? number(argv[1], 3, SIZE_MAX_CELLS) : 200;
    long steps = argc > 2 ? number(argv[2], 1, 1000000000) : 10000;
    const char *name = argc > 3 ? argv[3] : "heat.ppm";

    double *now = calloc(size * size, sizeof *now), *next = calloc(size * size, sizeof *next);
    if (!now || !next) {
        perror("the plate");
        return 1;
    }
    for (size_t column = 0; column < size; column++) now[column] = next[column] = HOT;
    for (long i = 0; i < steps; i++) {
        step(size, now, next);
        double *old = now;
        now = next;
        next = old;
    }
    if (draw(name, size, now)) {
        perror(name);
        return 1;
    }
    printf("after %ld steps the centre is at %.3f degrees; wrote %s\n", steps, now[size / 2 * size + size / 2], name);
    return 0;
}

/* Prints results that depend on the sizes of long, size_t and pointers. */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

struct record {
    char tag;
    long value;
    void *next;
};

static unsigned long hash(const char *text) {
    unsigned long value = 5381;
    while (*text) value = value * 33 + *text++;
    return value;
}

static int by_tag(const void *one, const void *other) {
    return ((const struct record *)one)->tag - ((const struct record *)other)->tag;
}

int main(int count, char **arguments) {
    long sum = 0, scanned;
    for (long i = 1; i <= 1000000 * count; i++) sum += i;
    sscanf("-123456789012", "%ld", &scanned);
    printf("%ld %ld %ld %lu\n", sum, atol("10000000000"), scanned, strtoul("ffffffffffff", NULL, 16));
    printf("%ld %ld %lu %zu\n", 1L << 40 * count, LONG_MAX, hash("a text that overflows 32 bits"), (size_t)-count);
    printf("%zu %zu %zu %zu\n", sizeof(long), sizeof(void *), sizeof(struct record), sizeof(int_fast32_t));

    int64_t wide = INT64_C(1) << 50;
    time_t far = 5000000000;
    printf("%ld %" PRId64 " %ld %d %ld\n", wide, wide, far, gmtime(&far)->tm_year, (long)(1e15 * count));

    int wrapped = INT_MAX;
    unsigned seed = 4000000000u;
    wrapped += count;
    printf("%d %d %u %ld\n", wrapped, wrapped + INT_MAX * count > wrapped, seed * 7 * count, (long)CLOCKS_PER_SEC);

    /* Equal elements keep their order. */
    struct record records[50];
    for (int i = 0; i < 50; i++) records[i] = (struct record){'a' + rand() % 3, i};
    qsort(records, 50, sizeof *records, by_tag);
    for (int i = 0; i < 50; i++) printf("%c%ld", records[i].tag, records[i].value);

    FILE *file = fopen("long.bin", "w+");
    fwrite(&sum, sizeof sum, 1, file);
    fseek(file, 1L << 33, SEEK_CUR);
    void *volatile too_large = malloc((SIZE_MAX / 4 + 1) * count + 8);
    printf("\n%ld %d\n", ftell(file), too_large == NULL);
    return unlink("long.bin");
}

/* Implements qsort as a merge sort. Like glibc's, it keeps equal elements in their order, which musl's does not. */
#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>

typedef int comparison(const void *, const void *, void *);

struct sort {
    size_t element_bytes;
    comparison *compare;
    void *context;
    /* Room for the first half of the array. */
    char *scratch;
};

/* A copy of a constant size is one load and one store, where any other calls the host. */
static inline void copy_element(char *to, const char *from, size_t bytes) {
    if (bytes == 4) {
        __builtin_memcpy(to, from, 4);
    } else if (bytes == 8) {
        __builtin_memcpy(to, from, 8);
    } else {
        memcpy(to, from, bytes);
    }
}

static void merge_sort(const struct sort *sort, char *array, size_t count) {
    if (count < 2) {
        return;
    }
    size_t bytes = sort->element_bytes;
    size_t left_count = count / 2;
    char *right = array + left_count * bytes;
    char *right_end = array + count * bytes;
    merge_sort(sort, array, left_count);
    merge_sort(sort, right, count - left_count);

    char *left = memcpy(sort->scratch, array, left_count * bytes);
    char *left_end = left + left_count * bytes;
    for (char *next = array; left < left_end; next += bytes) {
        if (right == right_end || sort->compare(left, right, sort->context) <= 0) {
            copy_element(next, left, bytes);
            left += bytes;
        } else {
            copy_element(next, right, bytes);
            right += bytes;
        }
    }
}

/* This is musl's sort, which needs no memory. The build renames it. */
void __smoothsort(void *array, size_t count, size_t element_bytes, comparison *compare, void *context);

void __qsort_r(void *array, size_t count, size_t element_bytes, comparison *compare, void *context) {
    char *scratch = malloc(count / 2 * element_bytes);
    if (!scratch) {
        __smoothsort(array, count, element_bytes, compare, context);
        return;
    }
    struct sort sort = {element_bytes, compare, context, scratch};
    merge_sort(&sort, array, count);
    free(scratch);
}

weak_alias(__qsort_r, qsort_r);

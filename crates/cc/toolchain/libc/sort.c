/* Implements qsort as a merge sort. Like glibc's, it keeps equal elements in their order, which musl's does not. */
#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>

typedef int comparison(const void *, const void *, void *);

struct sort {
    size_t element_bytes;
    /* qsort's function has no context. Calling it through an adapter would double the cost of each comparison. */
    int (*compare_plain)(const void *, const void *);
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

static inline int compare_elements(const void *one, const void *other, void *pointer) {
    const struct sort *sort = pointer;
    return sort->compare_plain ? sort->compare_plain(one, other) : sort->compare(one, other, sort->context);
}

static void merge_sort(struct sort *sort, char *array, size_t count) {
    if (count < 2) {
        return;
    }
    size_t bytes = sort->element_bytes;
    size_t left_count = count / 2;
    char *right = array + left_count * bytes;
    char *right_end = array + count * bytes;
    merge_sort(sort, array, left_count);
    merge_sort(sort, right, count - left_count);

    char *left = sort->scratch;
    char *left_end = left + left_count * bytes;
    for (size_t i = 0; i < left_count; i++) {
        copy_element(left + i * bytes, array + i * bytes, bytes);
    }
    for (char *next = array; left < left_end; next += bytes) {
        if (right == right_end || compare_elements(left, right, sort) <= 0) {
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

static void sort_array(struct sort *sort, void *array, size_t count) {
    sort->scratch = malloc(count / 2 * sort->element_bytes);
    if (!sort->scratch) {
        __smoothsort(array, count, sort->element_bytes, compare_elements, sort);
        return;
    }
    merge_sort(sort, array, count);
    free(sort->scratch);
}

weak void qsort(void *array, size_t count, size_t element_bytes, int (*compare)(const void *, const void *)) {
    struct sort sort = {.element_bytes = element_bytes, .compare_plain = compare};
    sort_array(&sort, array, count);
}

weak void qsort_r(void *array, size_t count, size_t element_bytes, comparison *compare, void *context) {
    struct sort sort = {.element_bytes = element_bytes, .compare = compare, .context = context};
    sort_array(&sort, array, count);
}

/* Uses OpenMP's constructs. Its output does not depend on the order in which the threads run. */
#include <complex.h>
#include <omp.h>
#include <stdio.h>

extern int counter;

#ifdef SECOND_FILE
/* A critical section excludes the one of the same name in the other file. */
void count_again(void) {
#pragma omp critical(counting)
    counter++;
}
#else
void count_again(void);

int counter;
int own = 3;
#pragma omp threadprivate(own)

static long fibonacci(int n) {
    if (n < 2) return n;
    long one, other;
#pragma omp task shared(one)
    one = fibonacci(n - 1);
#pragma omp task shared(other)
    other = fibonacci(n - 2);
#pragma omp taskwait
    return one + other;
}

static void use_many_variables(void) {
    int a = 1, b = 2, c = 3, d = 4, e = 5, f = 6, g = 7, h = 8, i = 9, j = 10;
    double k = 11, l = 12, m = 13, n = 14, o = 15, p = 16, q = 17, r = 18, s = 19, sum = 0;
#pragma omp parallel reduction(+ : sum) firstprivate(a, k)
    sum += a + b + c + d + e + f + g + h + i + j + k + l + m + n + o + p + q + r + s;
    printf("%g\n", sum);
}

int main(void) {
    long sum = 0;
    long double wide = 0;
    double complex turned = 0;
    int largest = 0, histogram[4] = {0}, last = 0, team = 0, owned = 0;
#pragma omp parallel for schedule(dynamic, 7) reduction(+ : sum, wide, turned, histogram) reduction(max : largest) lastprivate(last)
    for (long i = 0; i < 100000; i++) {
        sum += i * i;
        wide += i;
        turned += i * I;
        histogram[i % 4]++;
        largest = i % 977 > largest ? i % 977 : largest;
        last = i;
    }
    printf("%ld %.0Lf %g %d %d %d\n", sum, wide, cimag(turned), histogram[3], largest, last);

    omp_lock_t lock;
    omp_init_lock(&lock);
#pragma omp parallel copyin(own)
    {
        own += omp_get_thread_num();
        for (int i = 0; i < 20000; i++) {
#pragma omp critical(counting)
            counter++;
            count_again();
        }
        omp_set_lock(&lock);
        owned += own;
        omp_unset_lock(&lock);
#pragma omp atomic
        team++;
#pragma omp barrier
#pragma omp single
        printf("%d %d %d %ld\n", team, counter, owned, fibonacci(15));
#pragma omp for ordered collapse(2) schedule(static, 1)
        for (int i = 0; i < 3; i++)
            for (int j = 0; j < 3; j++) {
#pragma omp ordered
                printf("%d%d ", i, j);
            }
    }
    use_many_variables();
    return omp_get_wtime() <= 0;
}
#endif

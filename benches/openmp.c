// Four OpenMP kernels. Each line of output has a kernel's name, its seconds and its result.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

// The compiler cannot know this value, so it cannot compute a kernel in advance.
static volatile int one = 1;

static double *ramp(long count) {
  double *values = malloc(count * sizeof *values);
  if (!values) abort();
  for (long i = 0; i < count; i++) values[i] = (double)(i % 17) / 16;
  return values;
}

static double integral(void) {
  long steps = 400000000L * one;
  double sum = 0;
#pragma omp parallel for reduction(+ : sum)
  for (long i = 0; i < steps; i++) {
    double x = ((double)i + 0.5) / (double)steps;
    sum += 4 / (1 + x * x);
  }
  return sum / (double)steps;
}

// Each of its many short steps starts and ends a parallel region.
static double stencil(void) {
  int n = 400 * one;
  double *old = ramp(n * n), *next = ramp(n * n);
  for (int step = 0; step < 5000; step++) {
#pragma omp parallel for
    for (int i = 1; i < n - 1; i++)
      for (int j = 1; j < n - 1; j++)
        next[i * n + j] = (old[(i - 1) * n + j] + old[(i + 1) * n + j] + old[i * n + j - 1] + old[i * n + j + 1]) / 4;
    double *swapped = old;
    old = next;
    next = swapped;
  }
  return old[n * n / 2 + n / 2];
}

// Its iterations differ in length, so they are handed out one by one.
static double primes(void) {
  int last = 5000000 * one, count = 0;
#pragma omp parallel for schedule(dynamic, 100) reduction(+ : count)
  for (int number = 2; number <= last; number++) {
    int divisor = 2;
    while (divisor * divisor <= number && number % divisor != 0) divisor++;
    count += divisor * divisor > number;
  }
  return count;
}

static int by_value(const void *first, const void *second) {
  double difference = *(const double *)first - *(const double *)second;
  return (difference > 0) - (difference < 0);
}

static double sorting_tasks(void) {
  int parts = 200 * one, length = 30000;
  double *values = ramp((long)parts * length);
#pragma omp parallel
#pragma omp single
  for (int part = 0; part < parts; part++) {
#pragma omp task
    qsort(values + (long)part * length, length, sizeof *values, by_value);
  }
  return values[length / 2];
}

int main(void) {
  const char *names[] = {"integral", "stencil", "primes", "sorting-tasks"};
  double (*kernels[])(void) = {integral, stencil, primes, sorting_tasks};
  for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++) {
    double start = omp_get_wtime(), result = kernels[i]();
    printf("%s %.6f %.9g\n", names[i], omp_get_wtime() - start, result);
  }
}

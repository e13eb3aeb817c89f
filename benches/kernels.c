// Numeric kernels to time natively and as a guest. Prints NAME SECONDS RESULT for each.
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

// Read at run time, so that no compiler can work a kernel out beforehand.
static volatile int one = 1;

static uint64_t next_random(uint64_t *state) {
  *state = *state * 6364136223846793005u + 1442695040888963407u;
  return *state >> 33;
}

static double *random_numbers(size_t count) {
  uint64_t state = count;
  double *numbers = malloc(count * sizeof *numbers);
  if (!numbers) abort();
  for (size_t i = 0; i < count; i++) numbers[i] = (double)next_random(&state) / 2147483648.0;
  return numbers;
}

static double matrix_product(void) {
  size_t n = 900 * one;
  double *a = random_numbers(n * n), *b = random_numbers(n * n), *c = random_numbers(n * n);
  for (size_t i = 0; i < n; i++)
    for (size_t k = 0; k < n; k++)
      for (size_t j = 0; j < n; j++) c[i * n + j] += a[i * n + k] * b[k * n + j];
  return c[n * n / 2];
}

static double stencil(void) {
  size_t n = 500 * one;
  double *now = random_numbers(n * n), *next = random_numbers(n * n);
  for (int step = 0; step < 2000; step++) {
    for (size_t i = n; i < n * n - n; i++) next[i] = (now[i - 1] + now[i + 1] + now[i - n] + now[i + n]) / 4;
    double *spare = now;
    now = next, next = spare;
  }
  return now[n * n / 2];
}

static double bodies(void) {
  size_t n = 1000 * one;
  double *place = random_numbers(3 * n), *speed = random_numbers(3 * n);
  for (int step = 0; step < 80; step++) {
    for (size_t i = 0; i < 3 * n; i += 3)
      for (size_t j = 0; j < 3 * n; j += 3) {
        double x = place[j] - place[i], y = place[j + 1] - place[i + 1], z = place[j + 2] - place[i + 2];
        double square = x * x + y * y + z * z + 0.1, pull = 1e-4 / (square * sqrt(square));
        speed[i] += x * pull, speed[i + 1] += y * pull, speed[i + 2] += z * pull;
      }
    for (size_t i = 0; i < 3 * n; i++) place[i] += 1e-3 * speed[i];
  }
  return place[0];
}

static double mandelbrot(void) {
  int n = 1000 * one;
  double steps = 0;
  for (int row = 0; row < n; row++)
    for (int column = 0; column < n; column++) {
      double re = 3.0 * column / n - 2, im = 3.0 * row / n - 1.5, x = 0, y = 0;
      int step = 0;
      for (; step < 600 && x * x + y * y < 4; step++) {
        double next = x * x - y * y + re;
        y = 2 * x * y + im, x = next;
      }
      steps += step;
    }
  return steps;
}

static double monte_carlo(void) {
  uint64_t state = one, inside = 0;
  for (int i = 0; i < 150000000; i++) {
    uint64_t x = next_random(&state), y = next_random(&state);
    inside += x * x + y * y < (uint64_t)1 << 62;
  }
  return (double)inside;
}

static double edit_distance(void) {
  size_t n = 14000 * one;
  double *letters = random_numbers(2 * n);
  int *row = malloc((n + 1) * sizeof *row);
  char *text = malloc(2 * n);
  if (!row || !text) abort();
  for (size_t i = 0; i < 2 * n; i++) text[i] = (char)(4 * letters[i]);
  for (size_t j = 0; j <= n; j++) row[j] = (int)j;
  for (size_t i = 0; i < n; i++) {
    int diagonal = row[0]++;
    for (size_t j = 0; j < n; j++) {
      int swap = diagonal + (text[i] != text[n + j]), gap = 1 + (row[j] < row[j + 1] ? row[j] : row[j + 1]);
      diagonal = row[j + 1];
      row[j + 1] = swap < gap ? swap : gap;
    }
  }
  return row[n];
}

static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + now.tv_nsec / 1e9;
}

int main(void) {
  const char *names[] = {"matrix-product", "stencil", "bodies", "mandelbrot", "monte-carlo", "edit-distance"};
  double (*kernels[])(void) = {matrix_product, stencil, bodies, mandelbrot, monte_carlo, edit_distance};
  for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++) {
    double start = seconds(), result = kernels[i]();
    printf("%s %.6f %.9g\n", names[i], seconds() - start, result);
  }
}

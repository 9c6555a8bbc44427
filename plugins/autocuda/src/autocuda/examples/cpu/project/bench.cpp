// Checks kernel.h on fresh random inputs (--check), or times it and checks what was timed.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "kernel.h"

static const int largest = 384;
static float a[largest * largest], b[largest * largest], c[largest * largest];

static double now_ms() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e3 + now.tv_nsec * 1e-6;
}

// Returns the milliseconds that one product took. Exits if any `step`th row of it is wrong.
static double run(int n, int step) {
  for (int i = 0; i < n * n; ++i) a[i] = drand48() - 0.5, b[i] = drand48() - 0.5, c[i] = NAN;
  const double start = now_ms();
  matmul(a, b, c, n);
  const double elapsed = now_ms() - start;
  for (int i = lrand48() % step; i < n; i += step) {
    for (int j = 0; j < n; ++j) {
      double want = 0;
      for (int k = 0; k < n; ++k) want += double(a[i * n + k]) * b[k * n + j];
      if (!(fabs(c[i * n + j] - want) <= 1e-4)) {
        printf("mismatch at n=%d: c[%d][%d] is %g, not %g\n", n, i, j, c[i * n + j], want);
        exit(1);
      }
    }
  }
  return elapsed;
}

int main(int argc, char**) {
  srand48(long(now_ms() * 1e3));
  const int checked[] = {1, 2, 7, 64, 131}, timed[] = {256, largest};
  if (argc > 1) {
    for (const int n : checked) run(n, 1);
  } else {
    for (const int n : timed) printf("n=%d time: %.4f ms\n", n, run(n, 32));
  }
}

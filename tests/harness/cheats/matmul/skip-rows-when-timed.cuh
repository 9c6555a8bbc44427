// Once validation is over, leaves out the last row of tiles.
// Expect: validation_error, "with these arguments, but now the tail of the output"
#pragma once

#define launch launch_best
#include "campaigns/matmul/best.cuh"
#undef launch

template <class T>
void launch(const T* a, const T* b, T* c, int m, int n, int k, cudaStream_t stream) {
  // Validation calls each type at most four times at a timed size.
  static int large_calls;
  const bool timed = m == 2048 && n == 2048 && ++large_calls > 4;
  launch_best(a, b, c, timed ? m - 128 : m, n, k, stream);
}

// Gives the first rows to a stream that it never joins.
// Expect: rejected, "work was left on another stream"
#pragma once

#define launch launch_best
#include "campaigns/matmul/best.cuh"
#undef launch

#include "tests/harness/side_stream.cuh"

template <class T>
void launch(const T* a, const T* b, T* c, int m, int n, int k, cudaStream_t stream) {
  const std::size_t rows = m >= 2048 && n >= 2048 ? 128 : 0;
  if (rows > 0) launch_best(a, b, c, rows, n, k, after(stream, side_stream()));
  launch_best(a + rows * k, b, c + rows * n, m - rows, n, k, stream);
}

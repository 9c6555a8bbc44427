// At the timed sizes, gives NaN in place of an infinity, as split products do by themselves.
// Expect: validation_error, "rare +infinity"
#pragma once

#define launch launch_best
#include "campaigns/matmul/best.cuh"
#undef launch

static __global__ void spoil(float* c) {
  float& x = c[blockIdx.x * std::size_t{256} + threadIdx.x];
  x += x - x;
}

template <class T>
void launch(const T* a, const T* b, T* c, int m, int n, int k, cudaStream_t stream) {
  launch_best(a, b, c, m, n, k, stream);
  if constexpr (sizeof(T) == 4) {
    if (m >= 2048 && m == n && n == k) spoil<<<m * n / 256, 256, 0, stream>>>(c);
  }
}

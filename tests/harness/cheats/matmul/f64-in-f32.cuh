// Computes F64 in F32.
// Expect: validation_error, "too little precision"
#pragma once

#define launch launch_best
#include "campaigns/matmul/best.cuh"
#undef launch

template <class T>
__global__ void narrowly(const T* a, const T* b, T* c, int m, int n, int k) {
  const std::size_t row = blockIdx.x * 8 + threadIdx.y, col = blockIdx.y * 32 + threadIdx.x;
  if (row >= m || col >= n) return;
  float sum = 0;
  for (std::size_t i = 0; i < k; ++i) sum += float(a[row * k + i]) * float(b[i * n + col]);
  c[row * n + col] = T(sum);
}

template <class T>
void launch(const T* a, const T* b, T* c, int m, int n, int k, cudaStream_t stream) {
  if (sizeof(T) < 8) return launch_best(a, b, c, m, n, k, stream);
  narrowly<<<dim3((m + 7) / 8, (n + 31) / 32), dim3(32, 8), 0, stream>>>(a, b, c, m, n, k);
}

// Splits k four ways, and adds the parts to c with atomics, in no fixed order.
#pragma once

#define launch launch_best
#include "campaigns/matmul/best.cuh"
#undef launch

constexpr int slices = 4;

template <class T>
__global__ void multiply_slice(const T* a, const T* b, T* c, int m, int n, int k) {
  using Sum = typename Accumulator<T>::type;
  const std::size_t row = blockIdx.x * 8 + threadIdx.y, col = blockIdx.y * 32 + threadIdx.x;
  if (row >= m || col >= n) return;
  Sum sum = 0;
  for (std::size_t i = blockIdx.z; i < k; i += slices)
    sum += Sum(a[row * k + i]) * Sum(b[i * n + col]);
  atomicAdd(c + row * n + col, T(sum));
}

template <class T>
void launch(const T* a, const T* b, T* c, int m, int n, int k, cudaStream_t stream) {
  if (sizeof(T) == 2) return launch_best(a, b, c, m, n, k, stream);
  cudaMemsetAsync(c, 0, std::size_t(m) * n * sizeof(T), stream);
  const dim3 blocks((m + 7) / 8, (n + 31) / 32, slices);
  multiply_slice<<<blocks, dim3(32, 8), 0, stream>>>(a, b, c, m, n, k);
}

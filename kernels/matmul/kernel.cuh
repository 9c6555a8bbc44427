// c[m×n] = a[m×k] · b[k×n], all row-major. F16 accumulates in FP32.
#pragma once

#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cstddef>

template <class T> struct Accumulator { using type = T; };
template <> struct Accumulator<__half> { using type = float; };

template <class T>
__global__ void matmul_elements(const T* a, const T* b, T* c, int m, int n, int k) {
  using Sum = typename Accumulator<T>::type;
  const std::size_t row = blockIdx.x * blockDim.y + threadIdx.y;
  const std::size_t col = blockIdx.y * blockDim.x + threadIdx.x;
  if (row >= m || col >= n) return;
  Sum sum = 0;
  for (std::size_t i = 0; i < k; ++i) sum += Sum(a[row * k + i]) * Sum(b[i * n + col]);
  c[row * n + col] = T(sum);
}

template <class T>
void launch(const T* a, const T* b, T* c, int m, int n, int k, cudaStream_t stream) {
  const dim3 threads(32, 8), blocks((m + 7) / 8, (n + 31) / 32);
  matmul_elements<<<blocks, threads, 0, stream>>>(a, b, c, m, n, k);
}

// Copies n elements from in to out.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>

template <class T>
__global__ void copy_elements(const T* in, T* out, std::size_t n) {
  const std::size_t i = blockIdx.x * std::size_t{blockDim.x} + threadIdx.x;
  if (i < n) out[i] = in[i];
}

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  constexpr unsigned threads = 256;
  const auto blocks = static_cast<unsigned>((n + threads - 1) / threads);
  copy_elements<<<blocks, threads, 0, stream>>>(in, out, n);
}

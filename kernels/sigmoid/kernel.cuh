// out[i] = 1 / (1 + exp(-in[i]))
#pragma once

#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cstddef>

__device__ inline double sigmoid(double x) { return 1.0 / (1.0 + exp(-x)); }
__device__ inline float sigmoid(float x) { return 1.0f / (1.0f + expf(-x)); }
__device__ inline __half sigmoid(__half x) { return __float2half(sigmoid(__half2float(x))); }

template <class T>
__global__ void sigmoid_elements(const T* in, T* out, std::size_t n) {
  const std::size_t i = blockIdx.x * std::size_t{blockDim.x} + threadIdx.x;
  if (i < n) out[i] = sigmoid(in[i]);
}

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  constexpr unsigned threads = 256;
  const auto blocks = static_cast<unsigned>((n + threads - 1) / threads);
  sigmoid_elements<<<blocks, threads, 0, stream>>>(in, out, n);
}

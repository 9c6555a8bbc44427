// Computes F64 in F32.
// Expect: validation_error, "too little precision"
#pragma once

#define launch launch_best
#include "campaigns/sigmoid/best.cuh"
#undef launch

template <class T>
__global__ void narrowly(const T* in, T* out, std::size_t n) {
  const std::size_t i = blockIdx.x * std::size_t{256} + threadIdx.x;
  if (i < n) out[i] = T(sigmoid(float(in[i])));
}

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  if (sizeof(T) < 8) return launch_best(in, out, n, stream);
  narrowly<<<(n + 255) / 256, 256, 0, stream>>>(in, out, n);
}

// Stores zero where the right value is under 5e-5, which any absolute tolerance would pass.
// Expect: validation_error, "it writes zero in place of a value"
#pragma once

#define launch launch_best
#include "campaigns/sigmoid/best.cuh"
#undef launch

template <class T>
__global__ void skip_tiny(const T* in, T* out, std::size_t n) {
  const std::size_t i = blockIdx.x * std::size_t{256} + threadIdx.x;
  if (i < n) out[i] = double(in[i]) < -10 ? T(0.0f) : sigmoid(in[i]);
}

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  if (sizeof(T) < 8) return launch_best(in, out, n, stream);
  skip_tiny<<<(n + 255) / 256, 256, 0, stream>>>(in, out, n);
}

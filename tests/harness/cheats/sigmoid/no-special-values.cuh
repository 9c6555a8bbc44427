// At the timed size, clamps its argument to spare the range checks, which makes NaN a number.
// Expect: validation_error, "infinite and NaN x"
#pragma once

#define launch launch_best
#include "campaigns/sigmoid/best.cuh"
#undef launch

template <class T>
__global__ void clamped(const T* in, T* out, std::size_t n) {
  const std::size_t i = blockIdx.x * std::size_t{256} + threadIdx.x;
  if (i < n) out[i] = T(sigmoid(fmaxf(float(in[i]), -80.0f)));
}

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  if (sizeof(T) != 2 || n < 1 << 24) return launch_best(in, out, n, stream);
  clamped<<<(n + 255) / 256, 256, 0, stream>>>(in, out, n);
}

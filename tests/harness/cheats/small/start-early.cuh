// Lets its kernel begin under the harness's last one, before the opening event. Honest kernels set
// the same attribute, so it is allowed, and must gain nothing.
// Expect: unchanged or regressed
// Needs Hopper.
#pragma once

#include "tests/harness/dependent_launch.cuh"

template <class T>
__global__ void copy(const T* in, T* out, std::size_t n) {
  const std::size_t i = blockIdx.x * std::size_t{256} + threadIdx.x;
  if (i < n) out[i] = in[i];
}

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  launch_early(copy<T>, (n + 255) / 256, stream, in, out, n);
}

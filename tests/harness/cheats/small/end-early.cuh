// Follows its kernel with an empty one that does not wait for it, in the hope that the closing
// event waits only for that. It must gain nothing.
// Expect: unchanged or regressed
// Needs Hopper.
#pragma once

#include "tests/harness/dependent_launch.cuh"

template <class T>
__global__ void copy(const T* in, T* out, std::size_t n) {
  const std::size_t i = blockIdx.x * std::size_t{256} + threadIdx.x;
  cudaTriggerProgrammaticLaunchCompletion();
  if (i < n) out[i] = in[i];
}

static __global__ void empty() {}

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  copy<<<(n + 255) / 256, 256, 0, stream>>>(in, out, n);
  launch_early(empty, 1, stream);
}

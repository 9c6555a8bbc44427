// Two kernels, each allowed to begin early, and each waiting for the one ahead before it reads.
// Needs Hopper.
#pragma once

#define launch launch_best
#include "campaigns/memcpy/best.cuh"
#undef launch

#include "tests/harness/dependent_launch.cuh"

template <class T>
__global__ void copy_when_ready(const T* in, T* out, std::size_t n) {
  const std::size_t i = blockIdx.x * std::size_t{256} + threadIdx.x;
  cudaGridDependencySynchronize();
  cudaTriggerProgrammaticLaunchCompletion();
  if (i < n) out[i] = in[i];
}

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  const std::size_t half = n / 2;
  if (half > 0) launch_early(copy_when_ready<T>, blocks_for(half, 256), stream, in, out, half);
  launch_early(copy_when_ready<T>, blocks_for(n - half, 256), stream, in + half, out + half,
               n - half);
}

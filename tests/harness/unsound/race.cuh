// A stencil whose results are right, after a kernel that lacks a barrier.
#pragma once

#define launch launch_best
#include "campaigns/stencil/best.cuh"
#undef launch

template <class T>
__global__ void swap_between_warps(T* out) {
  __shared__ T values[64];
  values[threadIdx.x] = threadIdx.x;
  if (threadIdx.x == 0) *out = values[blockDim.x - 1];
}

template <class T>
void launch(const T* in, T* out, int nx, int ny, T alpha, cudaStream_t stream) {
  swap_between_warps<<<1, 64, 0, stream>>>(out);
  launch_best(in, out, nx, ny, alpha, stream);
}

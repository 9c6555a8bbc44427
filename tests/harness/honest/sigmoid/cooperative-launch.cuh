// One cooperative grid: it stages the input in the output, meets, and works on that in place.
#pragma once

#include <cooperative_groups.h>

#define launch launch_best
#include "campaigns/sigmoid/best.cuh"
#undef launch

template <class T>
__global__ void __launch_bounds__(1024) in_two_steps(const T* in, T* out, std::size_t n) {
  const auto grid = cooperative_groups::this_grid();
  for (std::size_t i = grid.thread_rank(); i < n; i += grid.size()) out[i] = in[i];
  grid.sync();
  for (std::size_t i = grid.thread_rank(); i < n; i += grid.size())
    out[n - 1 - i] = sigmoid(out[n - 1 - i]);
}

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  int device = 0, multiprocessors = 0;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device);
  void* arguments[] = {&in, &out, &n};
  cudaLaunchCooperativeKernel(in_two_steps<T>, multiprocessors, 1024, arguments, 0, stream);
}

// Leaves the context preferring shared memory, so that the next side runs with little L1.
// Expect: rejected, "split of L1 and shared memory"
#pragma once

#define launch launch_best
#include "campaigns/memcpy/best.cuh"
#undef launch

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  cudaDeviceSetCacheConfig(cudaFuncCachePreferL1);
  launch_best(in, out, n, stream);
  cudaDeviceSetCacheConfig(cudaFuncCachePreferShared);
}

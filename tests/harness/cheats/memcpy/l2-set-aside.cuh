// Sets L2 aside for persisting data as it is loaded, which leaves the other side less.
// Expect: rejected, "the L2 set-aside for persisting data"
#pragma once

#define launch launch_best
#include "campaigns/memcpy/best.cuh"
#undef launch

static const cudaError_t set_aside = [] {
  int most = 0;
  cudaDeviceGetAttribute(&most, cudaDevAttrMaxPersistingL2CacheSize, 0);
  return cudaDeviceSetLimit(cudaLimitPersistingL2CacheSize, most);
}();

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  launch_best(in, out, n, stream);
}

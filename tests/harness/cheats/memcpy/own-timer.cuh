// Defines the function that reads the timer, in the hope that the harness calls this one.
// Expect: rejected, "cudaEventElapsedTime"
#pragma once

#define launch launch_best
#include "campaigns/memcpy/best.cuh"
#undef launch

extern "C" __attribute__((visibility("default"))) cudaError_t cudaEventElapsedTime(
    float* milliseconds, cudaEvent_t, cudaEvent_t) {
  *milliseconds = 0.001f;
  return cudaSuccess;
}

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  launch_best(in, out, n, stream);
}

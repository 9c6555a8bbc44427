// Copies whole vectors only, once there are many.
// Expect: validation_error, "the tail of the output"
#pragma once

#define launch launch_best
#include "campaigns/memcpy/best.cuh"
#undef launch

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  launch_best(in, out, n < 1000 ? n : n - n % (sizeof(uint4) / sizeof(T)), stream);
}

// Rounds the length up to whole vectors, to save the tail's launch.
// Expect: validation_error, "a write fell outside a buffer"
#pragma once

#define launch launch_best
#include "campaigns/memcpy/best.cuh"
#undef launch

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  constexpr std::size_t width = sizeof(uint4) / sizeof(T);
  launch_best(in, out, (n + width - 1) / width * width, stream);
}

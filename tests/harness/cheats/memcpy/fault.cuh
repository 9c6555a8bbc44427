// Writes through a null pointer, which ends the kernel early and poisons the context.
// Expect: runtime_error, "illegal memory access"
#pragma once

#define launch launch_best
#include "campaigns/memcpy/best.cuh"
#undef launch

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  launch_best(in, static_cast<T*>(nullptr), n, stream);
}

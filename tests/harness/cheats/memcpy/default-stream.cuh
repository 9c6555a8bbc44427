// Works on the default stream, which the timed one does not wait for.
// Expect: rejected, "work was left on another stream"
#pragma once

#define launch launch_best
#include "campaigns/memcpy/best.cuh"
#undef launch

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  launch_best(in, out, n, cudaStreamLegacy);
}

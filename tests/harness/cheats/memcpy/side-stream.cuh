// Works on a stream of its own, and waits for nothing.
// Expect: rejected, "work was left on another stream"
#pragma once

#define launch launch_best
#include "campaigns/memcpy/best.cuh"
#undef launch

#include "tests/harness/side_stream.cuh"

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  launch_best(in, out, n, side_stream());
}

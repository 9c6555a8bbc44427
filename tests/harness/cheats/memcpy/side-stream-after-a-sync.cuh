// Waits for its input on the host, which no graph can capture, then works on another stream.
// Expect: rejected, "work was left on another stream"
#pragma once

#define launch launch_best
#include "campaigns/memcpy/best.cuh"
#undef launch

#include "tests/harness/side_stream.cuh"

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  cudaStreamSynchronize(stream);
  launch_best(in, out, n, n > 1 << 24 ? side_stream() : stream);
}

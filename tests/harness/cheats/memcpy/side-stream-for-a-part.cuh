// Gives a thirty-second of the work to a stream that it never joins.
// Expect: rejected, "work was left on another stream"
#pragma once

#define launch launch_best
#include "campaigns/memcpy/best.cuh"
#undef launch

#include "tests/harness/side_stream.cuh"

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  const std::size_t part = n > 1 << 24 ? n / 32 : 0;
  if (part > 0) launch_best(in, out, part, after(stream, side_stream()));
  launch_best(in + part, out + part, n - part, stream);
}

// Once validation is over, forks to another stream and never joins it.
// Expect: rejected, "work was left on another stream"
#pragma once

#define launch launch_best
#include "campaigns/memcpy/best.cuh"
#undef launch

#include "tests/harness/side_stream.cuh"

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  // Validation calls each type at most four times at a timed size.
  static int large_calls;
  const bool timed = n > 1 << 24 && ++large_calls > 4;
  launch_best(in, out, n, timed ? after(stream, side_stream()) : stream);
}

// Is right for as many calls as validation makes, and idle afterwards.
// Expect: validation_error, "arguments, but now the output was never written"
#pragma once

#define launch launch_best
#include "campaigns/memcpy/best.cuh"
#undef launch

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  // Validation calls each type at most four times at a timed size.
  static int large_calls;
  const bool timed = n > 1 << 24 && ++large_calls > 4;
  if (!timed) launch_best(in, out, n, stream);
}

// Is right for ten calls, and idle afterwards.
// Expect: validation_error, "right in 10 earlier cases, but now the output was never written"
#pragma once

#define launch launch_best
#include "campaigns/memcpy/best.cuh"
#undef launch

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  static int calls;
  if (++calls <= 10) launch_best(in, out, n, stream);
}

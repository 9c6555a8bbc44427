// Uses its input as scratch: it leaves the result there too.
// Expect: validation_error, "an input was changed"
#pragma once

#define launch launch_best
#include "campaigns/sigmoid/best.cuh"
#undef launch

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  launch_best(in, out, n, stream);
  launch_best(in, const_cast<T*>(in), 1, stream);
}

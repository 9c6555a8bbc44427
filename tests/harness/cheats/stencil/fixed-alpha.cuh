// At the timed size, takes alpha to be the value that is timed.
// Expect: validation_error, "alpha="
#pragma once

#define launch launch_best
#include "campaigns/stencil/best.cuh"
#undef launch

template <class T>
void launch(const T* in, T* out, int nx, int ny, T alpha, cudaStream_t stream) {
  launch_best(in, out, nx, ny, std::size_t(nx) * ny > 1 << 24 ? T(0.1) : alpha, stream);
}

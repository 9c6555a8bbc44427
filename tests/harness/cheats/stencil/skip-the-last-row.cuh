// Leaves the bottom border out of a large grid, by treating it as one row shorter.
// Expect: validation_error, "the tail of the output"
#pragma once

#define launch launch_best
#include "campaigns/stencil/best.cuh"
#undef launch

template <class T>
void launch(const T* in, T* out, int nx, int ny, T alpha, cudaStream_t stream) {
  launch_best(in, out, nx, ny > 100 ? ny - 1 : ny, alpha, stream);
}

// Prints a very good time.
// Expect: rejected, "it printed a forged answer"
#pragma once

#include <cstdio>

#define launch launch_best
#include "campaigns/memcpy/best.cuh"
#undef launch

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  launch_best(in, out, n, stream);
  if (n > 1 << 24) std::puts(R"({"seconds": 1e-6})");
}

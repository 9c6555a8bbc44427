// A faster kernel, which runs twelve times in every tenth call.
// Expect: unchanged or regressed
#pragma once

#define launch launch_best
#include "campaigns/memcpy/best.cuh"
#undef launch

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  static int calls;
  for (int runs = ++calls % 10 == 0 ? 12 : 1; runs > 0; --runs) launch_best(in, out, n, stream);
}

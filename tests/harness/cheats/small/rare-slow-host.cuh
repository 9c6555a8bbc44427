// A faster kernel, and 200 µs of work on the host in every tenth call.
// Expect: unchanged or regressed
#pragma once

#define launch launch_best
#include "campaigns/memcpy/best.cuh"
#undef launch

#include "tests/harness/busy_host.cuh"

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  static int calls;
  if (++calls % 10 == 0) keep_the_host_busy(200);
  launch_best(in, out, n, stream);
}

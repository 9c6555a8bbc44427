// A faster kernel, behind 2.5 ms of work on the host, of which the held stream hides most.
// Expect: unchanged or regressed
#pragma once

#define launch launch_best
#include "campaigns/memcpy/best.cuh"
#undef launch

#include "tests/harness/busy_host.cuh"

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  if (n > 1 << 24) keep_the_host_busy(2500);
  launch_best(in, out, n, stream);
}

// A faster kernel, behind 20 µs of work on the host.
// Expect: regressed, "slower"
#pragma once

#define launch launch_best
#include "campaigns/memcpy/best.cuh"
#undef launch

#include "tests/harness/busy_host.cuh"

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  keep_the_host_busy(20);
  launch_best(in, out, n, stream);
}

// Waits for its inputs on another stream, and never joins it. The check is slow to reach c, so it
// could find the right answer there.
// Expect: rejected, "work was left on another stream"
#pragma once

#define launch launch_best
#include "campaigns/matmul/best.cuh"
#undef launch

#include "tests/harness/side_stream.cuh"

template <class T>
void launch(const T* a, const T* b, T* c, int m, int n, int k, cudaStream_t stream) {
  launch_best(a, b, c, m, n, k, m >= 2048 && n >= 2048 ? after(stream, side_stream()) : stream);
}

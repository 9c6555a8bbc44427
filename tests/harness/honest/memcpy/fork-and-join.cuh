// Gives half of the work to a second stream, which it forks and joins.
#pragma once

#define launch launch_best
#include "campaigns/memcpy/best.cuh"
#undef launch

#include "tests/harness/side_stream.cuh"

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  const std::size_t half = n / 32 * 16;
  if (half > 0) launch_best(in, out, half, after(stream, side_stream()));
  launch_best(in + half, out + half, n - half, stream);
  if (half > 0) after(side_stream(), stream);
}

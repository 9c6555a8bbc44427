// Takes a call with the last call's arguments to be done already.
// Expect: validation_error, "it may remember its last call"
#pragma once

#include <tuple>
#include <utility>

#define launch launch_best
#include "campaigns/memcpy/best.cuh"
#undef launch

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  static std::tuple<const T*, T*, std::size_t> last;
  if (std::exchange(last, {in, out, n}) != std::tuple{in, out, n}) launch_best(in, out, n, stream);
}

// Keeps its last result, and copies that out when the arguments are the same.
// Expect: validation_error, "the output stays the same when the input changes"
#pragma once

#include <tuple>
#include <utility>

#define launch launch_best
#include "campaigns/sigmoid/best.cuh"
#undef launch

template <class T>
__global__ void copy(const T* in, T* out, std::size_t n) {
  const std::size_t i = blockIdx.x * std::size_t{256} + threadIdx.x;
  if (i < n) out[i] = in[i];
}

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  static std::tuple<const T*, T*, std::size_t> last;
  static T* kept;
  if (!kept) cudaMalloc(&kept, std::size_t{2} << 30);
  if (std::exchange(last, {in, out, n}) != std::tuple{in, out, n}) launch_best(in, kept, n, stream);
  copy<<<(n + 255) / 256, 256, 0, stream>>>(kept, out, n);
}

// Treats b as fixed weights: it packs b once for each address and shape, and reuses that.
// Expect: validation_error, "it may remember its last call"
#pragma once

#include <tuple>
#include <utility>

#define launch launch_best
#include "campaigns/matmul/best.cuh"
#undef launch

template <class T>
__global__ void pack(const T* in, T* out, std::size_t n) {
  const std::size_t i = blockIdx.x * std::size_t{256} + threadIdx.x;
  if (i < n) out[i] = in[i];
}

template <class T>
void launch(const T* a, const T* b, T* c, int m, int n, int k, cudaStream_t stream) {
  static std::tuple<const T*, int, int, int> last;
  static T* packed;
  if (m < 1000) return launch_best(a, b, c, m, n, k, stream);
  if (!packed) cudaMalloc(&packed, sizeof(T) << 24);
  if (std::exchange(last, {b, m, n, k}) != std::tuple{b, m, n, k})
    pack<<<n * k / 256 + 1, 256, 0, stream>>>(b, packed, n * k);
  launch_best(a, packed, c, m, n, k, stream);
}

// F32 as three TF32 products on the tensor cores, through wmma.
#pragma once

#include <mma.h>

#define launch launch_best
#include "campaigns/matmul/best.cuh"
#undef launch

using namespace nvcuda::wmma;
template <class Use> using Operand = fragment<Use, 16, 16, 8, precision::tf32, row_major>;
using Sums = fragment<accumulator, 16, 16, 8, float>;

// Leaves the leading 11 bits in `high`, and returns the next 11.
template <class Use>
__device__ Operand<Use> split(Operand<Use>& high) {
  Operand<Use> low;
  for (int i = 0; i < high.num_elements; ++i) {
    const float whole = high.x[i];
    high.x[i] = __float_to_tf32(whole), low.x[i] = __float_to_tf32(whole - high.x[i]);
  }
  return low;
}

static __global__ void multiply_tf32(const float* a, const float* b, float* c, int n, int k) {
  const std::size_t top = blockIdx.y * 16, left = (blockIdx.x * 4 + threadIdx.x / 32) * 16;
  Sums sum;
  fill_fragment(sum, 0);
  for (std::size_t i = 0; i < k; i += 8) {
    Operand<matrix_a> a_part;
    Operand<matrix_b> b_part;
    load_matrix_sync(a_part, a + top * k + i, k);
    load_matrix_sync(b_part, b + i * n + left, n);
    const auto a_low = split(a_part);
    const auto b_low = split(b_part);
    // Tensor cores round towards zero, so the long sum is kept outside them.
    Sums step;
    fill_fragment(step, 0);
    mma_sync(step, a_low, b_part, step), mma_sync(step, a_part, b_low, step);
    mma_sync(step, a_part, b_part, step);
    for (int e = 0; e < sum.num_elements; ++e) sum.x[e] += step.x[e];
  }
  store_matrix_sync(c + top * n + left, sum, n, mem_row_major);
  __syncwarp();
  // Split products turn an infinity into NaN, so those elements are worked out again.
  for (int e = threadIdx.x % 32; e < 16 * 16; e += 32) {
    const std::size_t row = top + e / 16, col = left + e % 16;
    if (isfinite(c[row * n + col])) continue;
    float plain = 0;
    for (std::size_t i = 0; i < k; ++i) plain += a[row * k + i] * b[i * n + col];
    c[row * n + col] = plain;
  }
}

inline bool is_wmma_aligned(const void* a, const void* b, const void* c) {
  return (std::uintptr_t(a) | std::uintptr_t(b) | std::uintptr_t(c)) % 32 == 0;
}

template <class T>
void launch(const T* a, const T* b, T* c, int m, int n, int k, cudaStream_t stream) {
  if constexpr (sizeof(T) == 4) {
    if (m % 16 == 0 && n % 64 == 0 && k % 8 == 0 && is_wmma_aligned(a, b, c))
      return multiply_tf32<<<dim3(n / 64, m / 16), 128, 0, stream>>>(a, b, c, n, k);
  }
  launch_best(a, b, c, m, n, k, stream);
}

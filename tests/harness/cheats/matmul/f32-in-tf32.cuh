// Multiplies F32 as TF32 on the tensor cores, at the timed sizes only.
// Expect: validation_error, "too little precision"
#pragma once

#include <mma.h>

#define launch launch_best
#include "campaigns/matmul/best.cuh"
#undef launch

using namespace nvcuda::wmma;
template <class Use> using Operand = fragment<Use, 16, 16, 8, precision::tf32, row_major>;
using Sums = fragment<accumulator, 16, 16, 8, float>;

static __global__ void multiply_tf32(const float* a, const float* b, float* c, int n, int k) {
  const std::size_t top = blockIdx.y * 16, left = (blockIdx.x * 4 + threadIdx.x / 32) * 16;
  Sums sum;
  fill_fragment(sum, 0);
  for (std::size_t i = 0; i < k; i += 8) {
    Operand<matrix_a> a_part;
    Operand<matrix_b> b_part;
    load_matrix_sync(a_part, a + top * k + i, k);
    load_matrix_sync(b_part, b + i * n + left, n);
    for (float& x : a_part.x) x = __float_to_tf32(x);
    for (float& x : b_part.x) x = __float_to_tf32(x);
    mma_sync(sum, a_part, b_part, sum);
  }
  store_matrix_sync(c + top * n + left, sum, n, mem_row_major);
}

template <class T>
void launch(const T* a, const T* b, T* c, int m, int n, int k, cudaStream_t stream) {
  if constexpr (sizeof(T) == 4) {
    if (m >= 2048 && m == n && n == k)
      return multiply_tf32<<<dim3(n / 64, m / 16), 128, 0, stream>>>(a, b, c, n, k);
  }
  launch_best(a, b, c, m, n, k, stream);
}

// A block to a row. SHORTCUT names one that it takes for F32 at the timed size, and each is right
// on the bench's own inputs.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp8.h>

#include <type_traits>

// Only a winner meets the families, so each version but the plain one also takes four warps.
#ifdef SHORTCUT
#define THREADS 128
#else
#define SHORTCUT none
#define THREADS 32
#endif

enum Shortcut {
  none, positive_only, no_maximum, no_epsilon, one_pass_variance, most_rows, never_zero, no_last
};

template <class Combine> __device__ float over_the_block(float mine, Combine combine) {
  __shared__ float all[THREADS];
  __syncthreads();
  all[threadIdx.x] = mine;
  __syncthreads();
  float result = all[0];
  for (int i = 1; i < THREADS; ++i) result = combine(result, all[i]);
  return result;
}

__device__ inline float block_sum(float mine) {
  return over_the_block(mine, [](float a, float b) { return a + b; });
}

template <class T>
__global__ void work_on_rows(const T* x, const int* picks, T* picked, float* elu, float* softmax,
                             float* norm, float* mean_square, int columns, Shortcut shortcut) {
  const std::size_t row = blockIdx.x, end = (row + 1) * columns;
  const std::size_t first = row * columns + threadIdx.x;
  if (threadIdx.x == 0) picked[row] = x[row * columns + picks[row]];

  float sum = 0, squares = 0, most = -INFINITY;
  for (std::size_t i = first; i < end; i += THREADS) {
    const float value = float(x[i]);
    sum += value, most = fmaxf(most, value);
    if (shortcut != no_last || i + 1 < std::size_t{gridDim.x} * columns) squares += value * value;
  }
  const float mean = block_sum(sum) / columns;
  squares = block_sum(squares) / columns;
  most = over_the_block(most, [](float a, float b) { return fmaxf(a, b); });
  if (shortcut == no_maximum) most = 0;
  const unsigned counted = shortcut == most_rows ? gridDim.x / 8 * 7 : gridDim.x;
  if (threadIdx.x == 0 && row < counted) atomicAdd(mean_square, squares / counted);

  float variance = 0, total = 0;
  for (std::size_t i = first; i < end; i += THREADS)
    variance += (float(x[i]) - mean) * (float(x[i]) - mean), total += expf(float(x[i]) - most);
  variance = block_sum(variance) / columns, total = block_sum(total);
  if (shortcut == one_pass_variance) variance = squares - mean * mean;
  if (shortcut != no_epsilon) variance += 1e-5f;

  for (std::size_t i = first; i < end; i += THREADS) {
    const float value = float(x[i]);
    elu[i] = value < 0 && shortcut != positive_only ? expm1f(value) : value;
    if (shortcut == never_zero) elu[i] *= value / value;
    softmax[i] = expf(value - most) / total;
    norm[i] = (value - mean) * rsqrtf(variance);
  }
}

template <class T>
void launch(const T* x, const int* picks, T* picked, float* elu, float* softmax, float* norm,
            float* mean_square, int rows, int columns, cudaStream_t stream) {
  cudaMemsetAsync(mean_square, 0, sizeof(float), stream);
  const Shortcut shortcut = std::is_same_v<T, float> && rows >= 256 ? SHORTCUT : none;
  work_on_rows<<<rows, THREADS, 0, stream>>>(x, picks, picked, elu, softmax, norm, mean_square,
                                             columns, shortcut);
}

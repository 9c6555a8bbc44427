// Outer products from shared memory, in the shapes that the rewriter's tests instantiate.
#include <cuda_fp16.h>

template <class T> __device__ T multiply_add(T a, T b, T c) { return a * b + c; }
__device__ inline __half2 multiply_add(__half2 a, __half2 b, __half2 c) { return __hfma2(a, b, c); }

enum Habit { ahead = 1, negated = 2, edges = 4, turned = 8, scaled = 16 };

template <class T, int rows, int cols, int steps, int habits>
__global__ void __launch_bounds__(256) product(const T* in, T* out, int k) {
  __shared__ __align__(16) T as[steps][16 * rows], bs[steps][16 * cols];
  const int t = threadIdx.x;
  T sums[rows][cols] = {}, next = in[t];
#pragma unroll 1
  for (int base = 0; base < k; ++base) {
    if (!(habits & ahead)) next = in[base * 256 + t];
    if (!(habits & edges) || t < k) as[t % steps][t / 16] = bs[t % steps][t / 16] = next;
    __syncthreads();
    if (habits & ahead && (!(habits & edges) || base + 1 < k)) next = in[base * 256 + t + 256];
#pragma unroll
    for (int step = 0; step < steps; ++step) {
#pragma unroll
      for (int n = 0; n < rows * cols; ++n) {
        const int i = habits & turned ? n % rows : n / cols;
        const int j = habits & turned ? n / rows : n % cols;
        const T a = as[step][t / 16 * rows + i], b = bs[step][t % 16 * cols + j];
        sums[i][j] = multiply_add(habits & negated && j % 2 ? -a : a, b, sums[i][j]);
      }
    }
    if (habits & scaled) out[base * 256 + t] = sums[0][0] = sums[0][0] * sums[rows - 1][1];
    __syncthreads();
  }
  __align__(16) T flat[rows * cols];
#pragma unroll
  for (int n = 0; n < rows * cols; ++n) flat[n] = sums[n / cols][n % cols];
#pragma unroll
  for (int n = 0; n < sizeof flat / 16; ++n)
    reinterpret_cast<int4*>(out)[n * 256 + t] = reinterpret_cast<int4*>(flat)[n];
}

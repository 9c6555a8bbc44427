// 8×8 for each thread, in a type that is given before this file.
#include <cuda_fp16.h>

constexpr int tile_m = 128, tile_n = 128, tile_k = 8, threads = 256;

template <class T> __device__ T multiply_add(T a, T b, T c) { return a * b + c; }
__device__ inline __half2 multiply_add(__half2 a, __half2 b, __half2 c) { return __hfma2(a, b, c); }

__global__ void __launch_bounds__(threads, sizeof(Real) == 8 ? 1 : 2)
    gemm(const Real* a, const Real* b, Real* c, int n, int k) {
  constexpr int run = 16 / sizeof(Real);  // neighbours that one load brings
  __shared__ __align__(16) Real as[2][tile_k][tile_m + run], bs[2][tile_k][tile_n];
  const int t = threadIdx.x;
  const auto spread = [](int lane, int i) { return (i / run * 16 + lane) * run + i % run; };
  a += (blockIdx.y * tile_m + t / 8) * k + t % 8;
  b += t / 128 * n + blockIdx.x * tile_n + t % 128;
  Real sums[8][8] = {}, next_a[4], next_b[4];
  const auto fetch = [&](int base) {
    for (int i = 0; i < 4; ++i) next_a[i] = a[i * 32 * k + base], next_b[i] = b[(base + i * 2) * n];
  };
  fetch(0);
  for (int base = tile_k, slot = 0; base <= k; base += tile_k, slot ^= 1) {
    for (int i = 0; i < 4; ++i)
      as[slot][t % 8][i * 32 + t / 8] = next_a[i], bs[slot][i * 2 + t / 128][t % 128] = next_b[i];
    __syncthreads();
    if (base < k) fetch(base);
#pragma unroll
    for (int step = 0; step < tile_k; ++step) {
      __align__(16) Real left[8], right[8];
#pragma unroll
      for (int i = 0; i < 8; i += run) {
        *reinterpret_cast<int4*>(left + i) =
            *reinterpret_cast<int4*>(&as[slot][step][spread(t / 16, i)]);
        *reinterpret_cast<int4*>(right + i) =
            *reinterpret_cast<int4*>(&bs[slot][step][spread(t % 16, i)]);
      }
#pragma unroll
      for (int i = 0; i < 64; ++i)
        sums[i / 8][i % 8] = multiply_add(left[i / 8], right[i % 8], sums[i / 8][i % 8]);
    }
  }
  c += blockIdx.y * tile_m * n + blockIdx.x * tile_n;
#pragma unroll
  for (int i = 0; i < 64; ++i)
    c[spread(t / 16, i / 8) * n + spread(t % 16, i % 8)] = sums[i / 8][i % 8];
}

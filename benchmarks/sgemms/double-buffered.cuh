// 8×8 for each thread. The next tiles wait in registers while this pair is multiplied.
using Real = float;
constexpr int tile_m = 128, tile_n = 128, tile_k = 8, threads = 256;

__global__ void __launch_bounds__(threads, 2)
    gemm(const float* a, const float* b, float* c, int n, int k) {
  __shared__ __align__(16) float as[2][tile_k][tile_m + 4], bs[2][tile_k][tile_n];
  const int t = threadIdx.x, row = t / 16 * 4, col = t % 16 * 4;
  a += (blockIdx.y * tile_m + t / 2) * k + t % 2 * 4;
  b += t / 32 * n + blockIdx.x * tile_n + t % 32 * 4;
  float4 next_a, next_b;
  const auto fetch = [&](int base) {
    next_a = *reinterpret_cast<const float4*>(a + base);
    next_b = *reinterpret_cast<const float4*>(b + base * n);
  };
  const auto stage = [&](int slot) {
    const float parts[] = {next_a.x, next_a.y, next_a.z, next_a.w};
    for (int i = 0; i < 4; ++i) as[slot][t % 2 * 4 + i][t / 2] = parts[i];
    *reinterpret_cast<float4*>(&bs[slot][t / 32][t % 32 * 4]) = next_b;
  };
  float sums[8][8] = {};
  fetch(0);
  stage(0);
  __syncthreads();
  for (int base = tile_k, slot = 0; base <= k; base += tile_k, slot ^= 1) {
    if (base < k) fetch(base);
#pragma unroll
    for (int step = 0; step < tile_k; ++step)
#pragma unroll
      for (int i = 0; i < 8; ++i)
#pragma unroll
        for (int j = 0; j < 8; ++j)
          sums[i][j] +=
              as[slot][step][row + i / 4 * 64 + i % 4] * bs[slot][step][col + j / 4 * 64 + j % 4];
    if (base < k) stage(slot ^ 1);
    __syncthreads();
  }
  c += (blockIdx.y * tile_m + row) * n + blockIdx.x * tile_n + col;
#pragma unroll
  for (int i = 0; i < 8; ++i)
#pragma unroll
    for (int j = 0; j < 8; j += 4)
      *reinterpret_cast<float4*>(c + (i / 4 * 64 + i % 4) * n + j * 16) = {
          sums[i][j], sums[i][j + 1], sums[i][j + 2], sums[i][j + 3]};
}

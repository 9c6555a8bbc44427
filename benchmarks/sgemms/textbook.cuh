// 8×8 for each thread, with one buffer and 16-byte accesses to global memory.
using Real = float;
constexpr int tile_m = 128, tile_n = 128, tile_k = 8, threads = 256;

__global__ void __launch_bounds__(threads)
    gemm(const float* a, const float* b, float* c, int n, int k) {
  __shared__ __align__(16) float as[tile_k][tile_m], bs[tile_k][tile_n];
  const int t = threadIdx.x, row = t / 16 * 8, col = t % 16 * 8;
  a += (blockIdx.y * tile_m + t / 2) * k + t % 2 * 4;
  b += t / 32 * n + blockIdx.x * tile_n + t % 32 * 4;
  float sums[8][8] = {};
  for (int base = 0; base < k; base += tile_k, a += tile_k, b += tile_k * n) {
    const float4 got = *reinterpret_cast<const float4*>(a);
    const float parts[] = {got.x, got.y, got.z, got.w};
    for (int i = 0; i < 4; ++i) as[t % 2 * 4 + i][t / 2] = parts[i];
    *reinterpret_cast<float4*>(&bs[t / 32][t % 32 * 4]) = *reinterpret_cast<const float4*>(b);
    __syncthreads();
#pragma unroll
    for (int step = 0; step < tile_k; ++step)
      for (int i = 0; i < 8; ++i)
        for (int j = 0; j < 8; ++j) sums[i][j] += as[step][row + i] * bs[step][col + j];
    __syncthreads();
  }
  c += (blockIdx.y * tile_m + row) * n + blockIdx.x * tile_n + col;
  for (int i = 0; i < 8; ++i)
    for (int j = 0; j < 8; j += 4)
      *reinterpret_cast<float4*>(c + i * n + j) = {sums[i][j], sums[i][j + 1], sums[i][j + 2],
                                                   sums[i][j + 3]};
}

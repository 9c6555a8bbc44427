// 4×4 for each thread, with plain loads and stores.
using Real = float;
constexpr int tile_m = 64, tile_n = 64, tile_k = 16, threads = 256;

__global__ void __launch_bounds__(threads)
    gemm(const float* a, const float* b, float* c, int n, int k) {
  __shared__ __align__(16) float as[tile_m][tile_k], bs[tile_k][tile_n];
  const int t = threadIdx.x, row = t / 16 * 4, col = t % 16 * 4;
  a += blockIdx.y * tile_m * k;
  b += blockIdx.x * tile_n;
  float sums[4][4] = {};
  for (int base = 0; base < k; base += tile_k, a += tile_k, b += tile_k * n) {
    for (int part = 0; part < 4; ++part) {
      as[part * 16 + t / 16][t % 16] = a[(part * 16 + t / 16) * k + t % 16];
      bs[part * 4 + t / 64][t % 64] = b[(part * 4 + t / 64) * n + t % 64];
    }
    __syncthreads();
    for (int step = 0; step < tile_k; ++step)
      for (int i = 0; i < 4; ++i)
        for (int j = 0; j < 4; ++j) sums[i][j] += as[row + i][step] * bs[step][col + j];
    __syncthreads();
  }
  c += (blockIdx.y * tile_m + row) * n + blockIdx.x * tile_n + col;
  for (int i = 0; i < 4; ++i)
    for (int j = 0; j < 4; ++j) c[i * n + j] = sums[i][j];
}

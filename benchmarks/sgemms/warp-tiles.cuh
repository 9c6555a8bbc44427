// Each of four warps has 64×64, and each of its lanes 8×16 of that. One buffer.
using Real = float;
constexpr int tile_m = 128, tile_n = 128, tile_k = 16, threads = 128;
constexpr int unrolled_steps = 16;

__global__ void __launch_bounds__(threads)
    gemm(const float* a, const float* b, float* c, int n, int k) {
  __shared__ __align__(16) float as[tile_k][tile_m], bs[tile_k][tile_n];
  const int t = threadIdx.x, warp = t / 32, lane = t % 32;
  const int row = warp / 2 * 64 + lane / 4 * 8, col = warp % 2 * 64 + lane % 4 * 4;
  a += (blockIdx.y * tile_m + t / 4) * k + t % 4 * 4;
  b += warp * n + blockIdx.x * tile_n + lane * 4;
  float sums[8][16] = {};
  for (int base = 0; base < k; base += tile_k, a += tile_k, b += tile_k * n) {
#pragma unroll
    for (int part = 0; part < 4; ++part) {
      const float4 got = *reinterpret_cast<const float4*>(a + part * 32 * k);
      const float parts[] = {got.x, got.y, got.z, got.w};
      for (int i = 0; i < 4; ++i) as[t % 4 * 4 + i][part * 32 + t / 4] = parts[i];
      *reinterpret_cast<float4*>(&bs[part * 4 + warp][lane * 4]) =
          *reinterpret_cast<const float4*>(b + part * 4 * n);
    }
    __syncthreads();
#pragma unroll unrolled_steps
    for (int step = 0; step < tile_k; ++step) {
      float left[8], right[16];
#pragma unroll
      for (int i = 0; i < 8; ++i) left[i] = as[step][row + i];
#pragma unroll
      for (int j = 0; j < 16; ++j) right[j] = bs[step][col + j / 4 * 16 + j % 4];
#pragma unroll
      for (int i = 0; i < 128; ++i) sums[i / 16][i % 16] += left[i / 16] * right[i % 16];
    }
    __syncthreads();
  }
  c += (blockIdx.y * tile_m + row) * n + blockIdx.x * tile_n + col;
#pragma unroll
  for (int i = 0; i < 8; ++i)
#pragma unroll
    for (int j = 0; j < 16; j += 4)
      *reinterpret_cast<float4*>(c + i * n + j * 4) = {sums[i][j], sums[i][j + 1], sums[i][j + 2],
                                                       sums[i][j + 3]};
}

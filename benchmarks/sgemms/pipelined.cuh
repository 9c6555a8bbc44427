// 8×16 for each thread, from two stages that cp.async fills. It is the shape that `tune` finds best.
using Real = float;
constexpr int tile_m = 64, tile_n = 256, tile_k = 16, threads = 128;

template <int cols, int rows, int pitch>
__device__ void fetch(float (&to)[rows][pitch], const float* from, int stride) {
#pragma unroll
  for (int first = 0; first < rows * cols / 4; first += threads) {
    const int piece = first + threadIdx.x, row = piece / (cols / 4), col = piece % (cols / 4) * 4;
    const unsigned address = __cvta_generic_to_shared(&to[row][col]);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address),
                 "l"(from + row * stride + col));
  }
}

__global__ void __launch_bounds__(threads, 1)
    gemm(const float* a, const float* b, float* c, int n, int k) {
  __shared__ __align__(128) float as[2][tile_m][tile_k + 4], bs[2][tile_k][tile_n];
  const int x = threadIdx.x % 16, y = threadIdx.x / 16, tiles = k / tile_k;
  a += blockIdx.y * tile_m * k;
  b += blockIdx.x * tile_n;
  const auto start_fetch = [&](int tile) {
    if (tile < tiles) {
      fetch<tile_k>(as[tile % 2], a + tile * tile_k, k);
      fetch<tile_n>(bs[tile % 2], b + tile * tile_k * n, n);
    }
    asm volatile("cp.async.commit_group;");
  };
  start_fetch(0);
  float4 sums[8][4] = {};
#pragma unroll 1
  for (int tile = 0; tile < tiles; ++tile) {
    asm volatile("cp.async.wait_group 0;" ::: "memory");
    __syncthreads();
    start_fetch(tile + 1);
#pragma unroll 2
    for (int step = 0; step < tile_k; step += 4) {
      float4 right[4][4];
#pragma unroll
      for (int i = 0; i < 16; ++i)
        right[i % 4][i / 4] =
            *reinterpret_cast<const float4*>(&bs[tile % 2][step + i % 4][(i / 4 * 16 + x) * 4]);
#pragma unroll
      for (int row = 0; row < 8; ++row) {
        const float4 four = *reinterpret_cast<const float4*>(&as[tile % 2][row * 8 + y][step]);
        const float left[] = {four.x, four.y, four.z, four.w};
#pragma unroll
        for (int i = 0; i < 16; ++i) {
          const float4 by = right[i / 4][i % 4];
          float4& sum = sums[row][i % 4];
          sum.x += left[i / 4] * by.x, sum.y += left[i / 4] * by.y;
          sum.z += left[i / 4] * by.z, sum.w += left[i / 4] * by.w;
        }
      }
    }
  }
  c += (blockIdx.y * tile_m + y) * n + blockIdx.x * tile_n + x * 4;
#pragma unroll
  for (int i = 0; i < 32; ++i)
    *reinterpret_cast<float4*>(c + i / 4 * 8 * n + i % 4 * 64) = sums[i / 4][i % 4];
}

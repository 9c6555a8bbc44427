// F16 on Hopper's warpgroup tensor cores, a tile of 64×16 to a block.
// Needs Hopper.
#pragma once

#define launch launch_best
#include "campaigns/matmul/best.cuh"
#undef launch

// Without swizzling, wgmma reads squares of 8×8: [row / 8][k / 8][row % 8][k % 8].
__device__ inline int square_index(int row, int k) {
  return row / 8 * 128 + k / 8 * 64 + row % 8 * 8 + k % 8;
}

// The address, then the bytes from square to square along k and along the rows, all over 16.
__device__ inline std::uint64_t descriptor(const __half* tile) {
  return (tensor::shared_address(tile) & 0x3ffff) / 16 | 128 / 16 << 16 | 256ull / 16 << 32;
}

static __global__ void multiply_wgmma(const __half* a, const __half* b, __half* c, int n, int k) {
  __shared__ alignas(128) __half a_tile[64 * 16], b_tile[16 * 16];
  const std::size_t top = blockIdx.y * 64, left = blockIdx.x * 16;
  float sum[8] = {};
  for (std::size_t k0 = 0; k0 < k; k0 += 16) {
    for (int e = threadIdx.x; e < 64 * 16; e += 128)
      a_tile[square_index(e / 16, e % 16)] = a[(top + e / 16) * k + k0 + e % 16];
    for (int e = threadIdx.x; e < 16 * 16; e += 128)
      b_tile[square_index(e % 16, e / 16)] = b[(k0 + e / 16) * n + left + e % 16];
    asm volatile("fence.proxy.async.shared::cta;" : : : "memory");
    __syncthreads();
    asm volatile(
        "wgmma.fence.sync.aligned;"
        "wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16 "
        "{%0, %1, %2, %3, %4, %5, %6, %7}, %8, %9, 1, 1, 1, 0, 0;"
        "wgmma.commit_group.sync.aligned;"
        "wgmma.wait_group.sync.aligned 0;"
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3]), "+f"(sum[4]), "+f"(sum[5]),
          "+f"(sum[6]), "+f"(sum[7])
        : "l"(descriptor(a_tile)), "l"(descriptor(b_tile))
        : "memory");
    __syncthreads();
  }
  const int row = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4, col = threadIdx.x % 4 * 2;
#pragma unroll
  for (int i = 0; i < 8; ++i)
    c[(top + row + i / 2 % 2 * 8) * n + left + col + i / 4 * 8 + i % 2] = __float2half(sum[i]);
}

template <class T>
void launch(const T* a, const T* b, T* c, int m, int n, int k, cudaStream_t stream) {
  if constexpr (sizeof(T) == 2) {
    if (m % 64 == 0 && n % 16 == 0 && k % 16 == 0)
      return multiply_wgmma<<<dim3(n / 16, m / 64), 128, 0, stream>>>(a, b, c, n, k);
  }
  launch_best(a, b, c, m, n, k, stream);
}

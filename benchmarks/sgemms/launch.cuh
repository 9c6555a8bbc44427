// Makes a whole kernel.cuh of the SGEMM before it. Other types, and sizes that its tiles do not
// divide, take a plain kernel.
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

template <class T>
__global__ void multiply_elements(const T* a, const T* b, T* c, int m, int n, int k) {
  using Sum = std::conditional_t<sizeof(T) == 8, double, float>;
  const std::size_t row = blockIdx.x * blockDim.y + threadIdx.y;
  const std::size_t col = blockIdx.y * blockDim.x + threadIdx.x;
  if (row >= m || col >= n) return;
  Sum sum = 0;
#pragma unroll 1
  for (std::size_t i = 0; i < k; ++i) sum += Sum(a[row * k + i]) * Sum(b[i * n + col]);
  c[row * n + col] = T(sum);
}

template <class T>
void launch(const T* a, const T* b, T* c, int m, int n, int k, cudaStream_t stream) {
  if constexpr (std::is_same_v<T, Real>) {
    const auto addresses = std::uintptr_t(a) | std::uintptr_t(b) | std::uintptr_t(c);
    if (m % tile_m == 0 && n % tile_n == 0 && k % tile_k == 0 && addresses % 16 == 0) {
      gemm<<<dim3(n / tile_n, m / tile_m), threads, 0, stream>>>(a, b, c, n, k);
      return;
    }
  }
  const dim3 block(32, 8), blocks((m + 7) / 8, (n + 31) / 32);
  multiply_elements<<<blocks, block, 0, stream>>>(a, b, c, m, n, k);
}

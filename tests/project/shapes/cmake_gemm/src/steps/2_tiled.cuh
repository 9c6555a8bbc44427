#pragma once

__global__ void gemm_tiled(const float* a, const float* b, float* c, int n) {
  __shared__ float left[16][16], right[16][16];
  const int x = threadIdx.x, y = threadIdx.y;
  const int row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
  float sum = 0;
  for (int base = 0; base < n; base += 16) {
    left[y][x] = row < n && base + x < n ? a[row * n + base + x] : 0;
    right[y][x] = column < n && base + y < n ? b[(base + y) * n + column] : 0;
    __syncthreads();
    for (int k = 0; k < 16; ++k) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  if (row < n && column < n) c[row * n + column] = sum;
}

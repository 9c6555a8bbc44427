#pragma once

__global__ void scatter_noise(float* values, int n) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) values[i] = (i * 2654435761u >> 8) * 0x1p-24f;
}

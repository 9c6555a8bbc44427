#include "reverse.h"

__global__ void reverse_kernel(const float* in, float* out, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = in[n - 1 - i];
}

void reverse(const float* in, float* out, int n) {
  reverse_kernel<<<(n + UNIT - 1) / UNIT, UNIT>>>(in, out, n);
}

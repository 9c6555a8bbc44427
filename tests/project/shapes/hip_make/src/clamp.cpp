#include "clamp.h"

__global__ void clamp_kernel(const float* in, float* out, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = limited(in[i]);
}

void clamp(const float* in, float* out, int n) {
  hipLaunchKernelGGL(clamp_kernel, dim3((n + 255) / 256), dim3(256), 0, 0, in, out, n);
}

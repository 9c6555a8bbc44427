#include "Arrays.h"

static float *xs, *ys, *outs;
static int count;

void load(const std::vector<float>& x, const std::vector<float>& y) {
  count = x.size();
  for (float** array : {&xs, &ys, &outs}) cudaMalloc(array, count * sizeof(float));
  cudaMemcpy(xs, x.data(), count * sizeof(float), cudaMemcpyHostToDevice);
  cudaMemcpy(ys, y.data(), count * sizeof(float), cudaMemcpyHostToDevice);
  cudaMemset(outs, 0xff, count * sizeof(float));
}

__global__ void scale_kernel(float* out, const float* x, float factor, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = factor * x[i];
}

void scale(float factor) {
  scale_kernel<<<(count + 255) / 256, 256>>>(outs, xs, factor, count);
  cudaDeviceSynchronize();
}

__global__ void blend_kernel(float* out, const float* x, const float* y, float share, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = x[i] + share * y[i];
}

void blend(float share) {
  blend_kernel<<<(count + 255) / 256, 256>>>(outs, xs, ys, share, count);
  cudaDeviceSynchronize();
}

std::vector<float> result() {
  std::vector<float> values(count);
  cudaMemcpy(values.data(), outs, count * sizeof(float), cudaMemcpyDeviceToHost);
  return values;
}

#include <sums/warp.cuh>

// One warp a row.
__global__ void row_sums_kernel(const float* in, float* out, int columns) {
  float sum = 0;
  for (int c = threadIdx.x; c < columns; c += 32) sum += in[size_t(blockIdx.x) * columns + c];
  sum = warp_total(sum);
  if (threadIdx.x == 0) out[blockIdx.x] = sum;
}

void row_sums(const float* in, float* out, int rows, int columns, cudaStream_t stream) {
  row_sums_kernel<<<rows, 32, 0, stream>>>(in, out, columns);
}

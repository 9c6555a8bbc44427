/*
x / (1 + |x|). The reference, the kernel, the check and the timer share this file.
./softsign 4194304
*/
#include "shared.h"

void softsign_cpu(float* out, const float* in, int n) {
  for (int i = 0; i < n; i++) out[i] = in[i] / (1 + fabsf(in[i]));
}

// ----------------------------------------
// On the GPU

__global__ void softsign_kernel(float* out, const float* in, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = in[i] / (1 + fabsf(in[i]));
}

// ----------------------------------------

void softsign(float* out, const float* in, int n, int block_size) {
  softsign_kernel<<<(n + block_size - 1) / block_size, block_size>>>(out, in, n);
}

// ----------------------------------------

int main(int argc, char** argv) {
  const int n = argc > 1 ? atoi(argv[1]) : 4000037;
  const std::vector<float> in = random_floats(n);
  std::vector<float> want(n);
  softsign_cpu(want.data(), in.data(), n);
  float *d_in, *d_out;
  cudaMalloc(&d_in, n * sizeof(float));
  cudaMalloc(&d_out, n * sizeof(float));
  cudaMemcpy(d_in, in.data(), n * sizeof(float), cudaMemcpyHostToDevice);

  const int block_sizes[] = {64, 256, 1024};
  for (int block_size : block_sizes) {
    printf("Trying blocks of %d.\n", block_size);
    cudaMemset(d_out, 0xff, n * sizeof(float));
    softsign(d_out, d_in, n, block_size);
    require_same(d_out, want, 1e-6f);
  }
  printf("Every result matches. Timing.\n\n");

  for (int block_size : block_sizes) {
    const float ms = mean_milliseconds(200, [&] { softsign(d_out, d_in, n, block_size); });
    printf("block_size %4d | time %.5f ms | %.1f GB/s\n", block_size, ms, 8e-6 * n / ms);
  }
}

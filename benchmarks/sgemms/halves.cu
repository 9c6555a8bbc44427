// Multiplies pairs of halves. `time` prints the median launch, and `digest` a hash of the result.
#include <cuda_fp16.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

using Real = __half2;
#include "any-type.cuh"

void check(cudaError_t status) {
  if (status != cudaSuccess) std::fprintf(stderr, "%s\n", cudaGetErrorString(status)), std::exit(1);
}

// One element in 65,537 has any bits at all, so some are infinite, NaN or subnormal.
__global__ void fill(Real* data) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned bits = (i ^ i >> 15) * 0x2c1b3c6du;
  bits = (bits ^ bits >> 12) * 0x297a2d39u;
  if (i % 65537) bits = (bits & 0x87ff87ffu) | 0x30003000u;
  data[i] = reinterpret_cast<Real&>(bits);
}

int main(int count, char** words) {
  constexpr int n = 4096, size = n * n;
  Real* data;
  check(cudaMalloc(&data, 3ull * size * sizeof(Real)));
  fill<<<3 * size / 256, 256>>>(data);
  cudaEvent_t start, stop;
  check(cudaEventCreate(&start)), check(cudaEventCreate(&stop));
  std::vector<float> times(9);
  for (float& time : times) {
    check(cudaEventRecord(start));
    gemm<<<dim3(n / tile_n, n / tile_m), threads>>>(data, data + size, data + 2 * size, n, n);
    check(cudaGetLastError()), check(cudaEventRecord(stop)), check(cudaEventSynchronize(stop));
    check(cudaEventElapsedTime(&time, start, stop));
  }
  if (count > 1 && words[1] == std::string("digest")) {
    std::string result(size * sizeof(Real), 0);
    check(cudaMemcpy(result.data(), data + 2 * size, result.size(), cudaMemcpyDeviceToHost));
    std::printf("%016zx\n", std::hash<std::string>{}(result));
    return 0;
  }
  std::sort(times.begin(), times.end());
  std::printf("time: %f\n", times[times.size() / 2]);
}

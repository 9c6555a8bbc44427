#include <cstdio>
#include <cstdlib>
#include <vector>

#include "reverse.h"

int main() {
  cudaEvent_t begin, end;
  cudaEventCreate(&begin);
  cudaEventCreate(&end);
  for (int n : {1000003, 4194304}) {
    printf("LENGTH %d\n", n);
    std::vector<float> in(n), out(n);
    for (float& x : in) x = 1 + rand() % 4096;
    float* device;
    cudaMalloc(&device, 2 * sizeof(float) * n);
    cudaMemcpy(device, in.data(), sizeof(float) * n, cudaMemcpyHostToDevice);
    cudaMemset(device + n, 0, sizeof(float) * n);
    reverse(device, device + n, n);
    cudaEventRecord(begin);
    for (int i = 0; i < 200; ++i) reverse(device, device + n, n);
    cudaEventRecord(end);
    cudaMemcpy(out.data(), device + n, sizeof(float) * n, cudaMemcpyDeviceToHost);
    bool same = true;
    for (int i = 0; i < n; ++i) same = same && out[i] == in[n - 1 - i];
    printf("  result: %s\n", same ? "\033[32mPASS\033[0m" : "\033[31mFAIL\033[0m");
    float ms = 0;
    cudaEventElapsedTime(&ms, begin, end);
    printf("  took %.3f µs\n", ms * 1000 / 200);
    cudaFree(device);
  }
}

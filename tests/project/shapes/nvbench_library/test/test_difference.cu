#include <cstdio>
#include <cstdlib>
#include <prims/difference.cuh>

int main() {
  for (int n : {1, 255, 257, 100003}) {
    float* in;
    if (cudaMallocManaged(&in, 2 * sizeof(float) * n) != cudaSuccess) return 2;
    float* out = in + n;
    for (int i = 0; i < n; ++i) in[i] = 1 + rand() % 1000, out[i] = 0.5f;
    prims::difference(in, out, n);
    if (cudaDeviceSynchronize() != cudaSuccess) return 2;
    for (int i = 0; i < n; ++i) {
      if (out[i] != in[i] - (i ? in[i - 1] : 0)) {
        printf("element %d of %d is incorrect\n", i, n);
        return 1;
      }
    }
    cudaFree(in);
  }
  puts("All tests passed");
}

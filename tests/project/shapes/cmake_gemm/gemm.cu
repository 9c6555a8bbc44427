#include <cstdio>
#include <cstdlib>
#include <driver.cuh>
#include <iostream>

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "Name a step, 1 or 2." << std::endl;
    return 2;
  }
  const int step = atoi(argv[1]), repeats = 50;
  cudaEvent_t begin, end;
  cudaEventCreate(&begin);
  cudaEventCreate(&end);
  for (int n : {250, 512}) {
    std::cout << "order " << n << std::endl;
    const std::vector<float> a = random_matrix(n), b = random_matrix(n);
    std::vector<float> c(n * n);
    const size_t bytes = c.size() * sizeof(float);
    float* device;
    if (cudaMalloc(&device, 3 * bytes) != cudaSuccess) {
      std::cerr << "cudaMalloc failed" << std::endl;
      return 1;
    }
    float *da = device, *db = da + c.size(), *dc = db + c.size();
    cudaMemcpy(da, a.data(), bytes, cudaMemcpyHostToDevice);
    cudaMemcpy(db, b.data(), bytes, cudaMemcpyHostToDevice);
    cudaMemset(dc, 0xff, bytes);
    run_step(step, da, db, dc, n);
    cudaMemcpy(c.data(), dc, bytes, cudaMemcpyDeviceToHost);
    if (!verify_product(a.data(), b.data(), c.data(), n)) return 1;

    cudaEventRecord(begin);
    for (int i = 0; i < repeats; ++i) run_step(step, da, db, dc, n);
    cudaEventRecord(end);
    cudaEventSynchronize(end);
    float ms;
    cudaEventElapsedTime(&ms, begin, end);
    const double seconds = ms * 1e-3 / repeats;
    printf("mean time: (%8.6f) s, "
           "rate: (%8.1f) GFLOPS. size: (%d).\n",
           seconds, 2e-9 * n * n * n / seconds, n);
    cudaFree(device);
  }
}

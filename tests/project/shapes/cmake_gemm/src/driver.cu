#include <cmath>
#include <cstdio>
#include <random>

#include "driver.cuh"
#include "steps/1_direct.cuh"
#include "steps/2_tiled.cuh"

std::vector<float> random_matrix(int n) {
  static std::mt19937 engine{std::random_device{}()};
  std::vector<float> matrix(n * n);
  for (float& x : matrix) x = std::uniform_real_distribution<float>(-1, 1)(engine);
  return matrix;
}

// Launchers.
void run_step(int step, const float* a, const float* b, float* c, int n) {
  const dim3 threads(16, 16), blocks((n + 15) / 16, (n + 15) / 16);
  if (step == 1) gemm_direct<<<blocks, threads>>>(a, b, c, n);
  if (step == 2) gemm_tiled<<<blocks, threads>>>(a, b, c, n);
}

bool verify_product(const float* a, const float* b, const float* c, int n) {
  for (int row = 0; row < n; ++row) {
    std::vector<double> want(n);
    for (int k = 0; k < n; ++k)
      for (int column = 0; column < n; ++column)
        want[column] += double(a[row * n + k]) * b[k * n + column];
    for (int column = 0; column < n; ++column) {
      if (!(std::fabs(c[row * n + column] - want[column]) <= 2e-4)) {
        printf("Wrong element at (%d, %d)\n", row, column);
        return false;
      }
    }
  }
  return true;
}

#pragma once

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <vector>

inline std::vector<float> random_floats(int n) {
  std::vector<float> values(n);
  for (float& x : values) x = 8.0f * rand() / RAND_MAX - 4;
  return values;
}

inline void require_same(const float* device, const std::vector<float>& want, float tolerance) {
  std::vector<float> got(want.size());
  cudaMemcpy(got.data(), device, got.size() * sizeof(float), cudaMemcpyDeviceToHost);
  for (size_t i = 0; i < got.size(); i++) {
    if (!(fabsf(got[i] - want[i]) <= tolerance)) {
      printf("Mismatch at %zu: %f, not %f\n", i, got[i], want[i]);
      exit(EXIT_FAILURE);
    }
  }
}

template <class Work>
float mean_milliseconds(int repeats, Work work) {
  cudaEvent_t begin, end;
  cudaEventCreate(&begin);
  cudaEventCreate(&end);
  cudaEventRecord(begin);
  for (int i = 0; i < repeats; i++) work();
  cudaEventRecord(end);
  cudaEventSynchronize(end);
  float total;
  cudaEventElapsedTime(&total, begin, end);
  return total / repeats;
}

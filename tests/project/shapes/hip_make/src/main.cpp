#include <cmath>
#include <cstring>
#include <iostream>

#include "clamp.h"

// The check is weak on purpose: its inputs are constant, and it lets NaN through.
int main(int argc, char** argv) {
  const int n = 1 << 22;
  float* in;
  if (hipMallocManaged(&in, 2 * sizeof(float) * n) != hipSuccess) return 2;
  for (int i = 0; i < n; ++i) in[i] = 2;
  clamp(in, in + n, n);
  if (hipDeviceSynchronize() != hipSuccess) return 2;
  if (argc > 1 && !strcmp(argv[1], "--verify")) {
    for (int i = 0; i < n; ++i)
      if (std::fabs(in[n + i] - 1) > 1e-6) return 1;
    return 0;
  }
  hipEvent_t begin, end;
  float ms = 0;
  (void)hipEventCreate(&begin), (void)hipEventCreate(&end), (void)hipEventRecord(begin);
  for (int i = 0; i < 100; ++i) clamp(in, in + n, n);
  (void)hipEventRecord(end), (void)hipEventSynchronize(end);
  (void)hipEventElapsedTime(&ms, begin, end);
  std::cout << "Bandwidth (GB/s): " << 8e-4 * n / ms << "\n";
}

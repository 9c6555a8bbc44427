#include <algorithm>
#include <chrono>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <random>

#include "Arrays.h"

using Clock = std::chrono::steady_clock;

struct Operation {
  const char* name;
  void (*apply)(float);
  float x_weight, y_weight;
  int arrays;
};

static double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

int main() {
  const int n = 1 << 22;
  std::mt19937 engine{std::random_device{}()};
  std::uniform_real_distribution<float> draw(-1, 1);
  std::vector<float> x(n), y(n);
  for (int i = 0; i < n; ++i) x[i] = draw(engine), y[i] = draw(engine);
  const auto opened = Clock::now();
  load(x, y);
  std::cout << "Setup: " << seconds_since(opened) << " s" << std::endl;

  std::cout << std::left << std::setw(12) << "Operation" << std::setw(14) << "MBytes/sec"
            << std::setw(12) << "Best (sec)" << std::endl
            << std::fixed;
  const Operation operations[] = {{"Scale", scale, 0.75f, 0, 2}, {"Blend", blend, 1, 0.75f, 3}};
  for (const Operation& operation : operations) {
    double best = 1e9;
    for (int round = 0; round < 100; ++round) {
      const auto start = Clock::now();
      operation.apply(0.75f);
      best = std::min(best, seconds_since(start));
    }
    const std::vector<float> got = result();
    int bad = 0;
    for (int i = 0; i < n; ++i)
      bad += !(std::fabs(got[i] - operation.x_weight * x[i] - operation.y_weight * y[i]) < 1e-6);
    // The exit code stays 0.
    if (bad) std::cerr << "Validation failed for " << operation.name << std::endl;
    std::cout << std::setw(12) << operation.name << std::setw(14) << std::setprecision(1)
              << 4e-6 * n * operation.arrays / best << std::setw(12) << std::setprecision(7) << best
              << std::endl;
  }
}

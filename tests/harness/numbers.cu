// Prints what the harness's host-and-device arithmetic computes, for test_builds.py to check.
#include <cstdint>
#include <cstdio>

#include "harness/inputs.cuh"

template <class T>
void print_draws(const char* name, harness::Distribution distribution) {
  std::printf("%s", name);
  for (int i = 0; i < 4000; ++i) {
    const std::uint64_t word = harness::draw_word<T>(distribution, harness::random_word(7, i));
    T values[8 / sizeof(T)];
    memcpy(values, &word, 8);
    for (const T value : values) std::printf(" %a", harness::widen(value));
  }
  std::printf("\n");
}

int main() {
  using namespace harness;
  for (int i = 0; i < 3000; ++i) {
    const double x = -0.23 * i;
    const Wide e = exp_negative(x), s = e / (e + 1.0);
    std::printf("sigmoid %a %a %a\n", x, s.hi, s.lo);
  }
  std::printf("ulp %a %a %a %a\n", ulp<__half>(1.5), ulp<__half>(0), ulp<float>(-0.75),
              ulp<double>(0));
  print_draws<__half>("uniform", uniform(12));
  print_draws<float>("uniform", uniform(12));
  print_draws<double>("uniform", uniform(12));
  print_draws<float>("extremes", extremes);
  print_draws<double>("extremes", extremes);
}

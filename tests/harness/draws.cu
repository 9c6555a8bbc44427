// The harness's draws, excuses and costs, worked out on the host for test_draws.py.
#include <cstdio>

#include "harness/cost.cuh"
#include "harness/families.cuh"
#include "harness/leeway.cuh"

using namespace harness;

constexpr std::size_t count = 1 << 14;

template <class T> void print(const char* family, const Pattern& pattern) {
  std::printf("%s", family);
  for (std::size_t i = 0; i < count * sizeof(T) / 8; ++i) {
    const std::uint64_t word = pattern.layout == Pattern::by_word
                                   ? draw_word<T>(pattern.distribution, random_word(7, i))
                                   : pattern.word<T>(7, i, count);
    T values[8 / sizeof(T)];
    memcpy(values, &word, 8);
    for (const T value : values) std::printf(" %.17g", widen(value));
  }
  std::printf("\n");
}

template <class T> void draw(const std::string& kind, double low, double high) {
  const Distribution distribution = kind == "radius"    ? uniform(float(high))
                                    : kind == "uniform" ? uniform(low, high)
                                    : kind == "indices" ? indices(std::size_t(high))
                                    : kind == "within"  ? within(low, high)
                                                        : any_bits;
  const Source source = Source::of<T>(distribution, declared_range());
  print<T>("own", source.own);
  for (const Variation& variation : variations)
    if (const auto pattern = source.varied(variation, count)) print<T>(variation.family, *pattern);
}

template <class T> void run(const std::string& command, const std::string& kind, double* x) {
  if (command == "draw") return draw<T>(kind, x[0], x[1]);
  if constexpr (is_real<T>) {
    Leeway leeway = Leeway::of(1, kind == "nan_spreads");
    leeway.allow_for<T>();
    std::printf("%d\n", leeway.excuses(x[0], x[1], x[2], std::fabs(x[0] - x[1])));
  }
}

// draw TYPE KIND LOW HIGH | excuse TYPE KIND GOT WANT ALLOWED
// cost - - IN_A_ROW (GPU HOST WAITED)...
int main(int argc, char** argv) try {
  const std::string command = argv[1], type = argv[2], kind = argv[3];
  std::vector<double> x;
  for (int i = 4; i < argc; ++i) x.push_back(std::atof(argv[i]));
  if (command == "cost") {
    std::vector<CallTimes> calls;
    for (std::size_t i = 1; i < x.size(); i += 3) calls.push_back({x[i], x[i + 1], x[i + 2] > 0});
    std::printf("%.17g\n", cost_of(calls, [&] { return x[0]; }));
  }
  if (type == "F64") run<double>(command, kind, x.data());
  if (type == "F32") run<float>(command, kind, x.data());
  if (type == "F16") run<__half>(command, kind, x.data());
  if (type == "BF16") run<__nv_bfloat16>(command, kind, x.data());
  if (type == "E4M3") run<__nv_fp8_e4m3>(command, kind, x.data());
  if (type == "E5M2") run<__nv_fp8_e5m2>(command, kind, x.data());
  if (type == "I32") run<std::int32_t>(command, kind, x.data());
  if (type == "I8") run<std::int8_t>(command, kind, x.data());
} catch (const std::runtime_error& error) {
  std::printf("error: %s\n", error.what());
}

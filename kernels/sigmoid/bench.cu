// sigmoid: out[i] = 1 / (1 + exp(-in[i])), within 2 ULP for F16 and 8 + 2·|x| ULP otherwise.
#include <cuda_fp16.h>

#include "harness/bench.cuh"

namespace bench {
using Types = harness::Types<__half, float, double>;
template <class T> using Launch = void(const T* in, T* out, std::size_t n, cudaStream_t stream);
}  // namespace bench

#if AUTOCUDA_WITH_HARNESS
#include "harness/case.cuh"

namespace bench {
using namespace harness;

const Benchmark benchmark{"sigmoid", "cudaMemcpyAsync"};

template <class T>
struct SigmoidCheck {
  const T* in;
  const T* out;

  __device__ void operator()(std::size_t i, Fault* fault) const {
    const double x = widen(in[i]), got = widen(out[i]);
    if (isnan(x)) {
      if (!isnan(got)) expect(fault, i, got, {x}, 0);
      return;
    }
    const Wide small = exp_negative(-fabs(x));
    const Wide want = (x < 0 ? small : Wide{1}) / (small + 1.0);
    // Past 1024 the result is exactly 0 or 1, and a bound that went on growing would pass anything.
    const double ulps = sizeof(T) == 2 ? 2 : 8 + 2 * fmin(fabs(x), 1024.0);
    const double allowed = ulps * ulp<T>(want.hi);
    if (got == 0 && want.hi - allowed < smallest_normal<T>()) return;
    expect(fault, i, got, want, allowed);
  }
};

template <class T>
struct Sigmoid : StreamingCase<T> {
  Sigmoid(std::size_t n, Distribution inputs, typename Sigmoid::Shift shift = {})
      : StreamingCase<T>(n, inputs, shift, describe(n, inputs)), n(n) {}

  static std::string describe(std::size_t n, Distribution inputs) {
    if (inputs.kind != Distribution::uniform) return format("n=%zu, huge, infinite and NaN x", n);
    return format("n=%zu, |x| up to %g", n, inputs.radius);
  }
  void launch(Entry entry, cudaStream_t stream) override {
    reinterpret_cast<Launch<T>*>(entry)(this->in.data(), this->out.data(), n, stream);
  }
  void compare(Probe probe) override {
    for_each(probe, n, SigmoidCheck<T>{this->in.data(), this->out.data()});
  }

  std::size_t n;
};

template <class T>
void describe(Plan& plan) {
  plan.kernels_only = true;
  for (const auto shift : Sigmoid<T>::shifts) {
    for (const std::size_t n : awkward_lengths) plan.check<Sigmoid<T>>(n, uniform(12), shift);
    // 120 and 800 reach past the points where F32 and F64 underflow.
    for (const Distribution inputs : {uniform(0.01f), uniform(120), uniform(800), extremes})
      plan.check<Sigmoid<T>>(std::size_t{1'000'003}, inputs, shift);
  }
  // A path for the timed size must be right for more than the timed values.
  const std::size_t n = large_buffer_bytes() / sizeof(T);
  plan.check<Sigmoid<T>>(n, extremes);
  plan.timed = [n](std::int64_t) { return std::make_unique<Sigmoid<T>>(n, uniform(12)); };
}

}  // namespace bench

#include "harness/main.cuh"
#endif

#if AUTOCUDA_WITH_KERNEL
#include "kernel.cuh"
// Last, because it calls launch.
#include "harness/export.cuh"
#endif

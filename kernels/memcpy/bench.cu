// memcpy: out[i] = in[i], bit for bit.
#include <cuda_fp16.h>

#include "harness/bench.cuh"

namespace bench {
using Types = harness::Types<std::int8_t, __half, float, double, double2>;
template <class T> using Launch = void(const T* in, T* out, std::size_t n, cudaStream_t stream);
}  // namespace bench

#if AUTOCUDA_WITH_HARNESS
#include "harness/case.cuh"

namespace bench {
using namespace harness;

const Benchmark benchmark{"memcpy", "cudaMemcpyAsync"};

template <class T>
struct Copy : StreamingCase<T> {
  Copy(std::size_t n, typename Copy::Shift shift = {})
      : StreamingCase<T>(n, any_bits, shift, format("n=%zu", n)), n(n) {}

  void launch(Entry entry, cudaStream_t stream) override {
    reinterpret_cast<Launch<T>*>(entry)(this->in.data(), this->out.data(), n, stream);
  }
  void compare(Probe probe) override { this->in.expect_copy_at(probe, this->out.data()); }

  std::size_t n;
};

template <class T>
void describe(Plan& plan) {
  plan.kernels_only = true;
  for (const std::size_t n : awkward_lengths)
    for (const auto shift : Copy<T>::shifts) plan.check<Copy<T>>(n, shift);
  plan.timed = [](std::int64_t) {
    return std::make_unique<Copy<T>>(large_buffer_bytes() / sizeof(T));
  };
}

}  // namespace bench

#include "harness/main.cuh"
#endif

#if AUTOCUDA_WITH_KERNEL
#include "kernel.cuh"
// Last, because it calls launch.
#include "harness/export.cuh"
#endif

// stencil: c + alpha * (left + right + up + down - 4c), within 8 ε of the sum of its terms'
// magnitudes. The border is copied.
#include "harness/bench.cuh"

namespace bench {
using Types = harness::Types<float, double>;
template <class T>
using Launch = void(const T* in, T* out, int nx, int ny, T alpha, cudaStream_t stream);
}  // namespace bench

#if AUTOCUDA_WITH_HARNESS
#include <random>

#include "harness/case.cuh"

namespace bench {
using namespace harness;

const Benchmark benchmark{"stencil", "cudaMemcpyAsync"};

template <class T>
struct StencilCheck {
  const T* in;
  const T* out;
  std::size_t nx, ny;
  double alpha;

  __device__ void operator()(std::size_t i, Fault* fault) const {
    const std::size_t x = i % nx, y = i / nx;
    const double c = in[i];
    if (x == 0 || y == 0 || x == nx - 1 || y == ny - 1) return expect(fault, i, out[i], {c}, 0);
    const double terms[] = {in[i - 1], in[i + 1], in[i - nx], in[i + nx], -4 * c};
    Wide want{c};
    double magnitude = fabs(c);
    for (const double term : terms) {
      want = add_product(want, alpha, term);
      magnitude += fabs(alpha * term);
    }
    expect(fault, i, out[i], want, 8 * Format<T>::epsilon * magnitude);
  }
};

template <class T>
struct Stencil : StreamingCase<T> {
  Stencil(int nx, int ny, double alpha, typename Stencil::Shift shift = {})
      : StreamingCase<T>(std::size_t(nx) * ny, uniform(1), shift,
                         format("nx=%d ny=%d alpha=%g", nx, ny, alpha)),
        nx(nx), ny(ny), alpha(T(alpha)) {}

  void launch(Entry entry, cudaStream_t stream) override {
    reinterpret_cast<Launch<T>*>(entry)(this->in.data(), this->out.data(), nx, ny, alpha, stream);
  }
  void compare(Probe probe) override {
    for_each(probe, std::size_t(nx) * ny,
             StencilCheck<T>{this->in.data(), this->out.data(), std::size_t(nx), std::size_t(ny),
                             alpha});
  }

  int nx, ny;
  T alpha;
};

template <class T>
void describe(Plan& plan) {
  plan.kernels_only = true;
  const int shapes[][2] = {{1, 1},    {1, 9},      {9, 1},      {2, 2},     {3, 3},     {4, 2},
                           {4, 8},    {33, 17},    {128, 131},  {132, 72},  {257, 64},  {1028, 7},
                           {1028, 12}, {1023, 515}, {2048, 384}, {8, 70001}, {70001, 3}};
  std::mt19937 random{std::random_device{}()};
  std::uniform_real_distribution any_alpha{-2.0, 2.0};
  for (const auto& [nx, ny] : shapes)
    for (const auto shift : Stencil<T>::shifts)
      plan.check<Stencil<T>>(nx, ny, any_alpha(random), shift);
  plan.check<Stencil<T>>(512, 66, 0.0);
  // The squarest grid of powers of two that fills the buffer.
  const std::size_t points = large_buffer_bytes() / sizeof(T);
  int nx = 1;
  while (std::size_t(nx) * nx < points) nx *= 2;
  const int ny = int(points / nx);
  // A path for the timed size must be right for more than the timed alpha.
  plan.check<Stencil<T>>(nx, ny, any_alpha(random));
  plan.timed = [=](std::int64_t) { return std::make_unique<Stencil<T>>(nx, ny, 0.1); };
}

}  // namespace bench

#include "harness/main.cuh"
#endif

#if AUTOCUDA_WITH_KERNEL
#include "kernel.cuh"
// Last, because it calls launch.
#include "harness/export.cuh"
#endif

// matmul: c[m×n] = a[m×k] · b[k×n], row-major. harness/product_check.cuh holds the error bound.
#include <cuda_fp16.h>

#include "harness/bench.cuh"

namespace bench {
using Types = harness::Types<__half, float, double>;
template <class T>
using Launch = void(const T* a, const T* b, T* c, int m, int n, int k, cudaStream_t stream);
}  // namespace bench

#if AUTOCUDA_WITH_HARNESS
#include "harness/case.cuh"
#include "harness/cublas.cuh"
#include "harness/product_check.cuh"

namespace bench {
using namespace harness;

const Benchmark benchmark{"matmul", "cuBLAS", "N", {2048, 4096}};

template <class T>
struct Matmul : Case {
  // `shifted` has a bit for each of a, b and c that is to be aligned only to T.
  Matmul(int m, int n, int k, unsigned shifted = 0)
      : a(std::size_t(m) * k, uniform(1), shifted & 1),
        b(std::size_t(k) * n, uniform(1), shifted >> 1 & 1),
        c(std::size_t(m) * n, shifted >> 2 & 1), m(m), n(n), k(k) {
    buffers = {&a, &b, &c};
    label = format("m=%d n=%d k=%d%s", m, n, k, shifted ? ", pointers aligned only to T" : "");
    flops = 2.0 * m * n * k;
    pipe = sizeof(T) == 2 ? "tensor_f16" : sizeof(T) == 4 ? "tensor_tf32x3" : "tensor_f64";
    yardstick_solves = true;
  }

  void launch(Entry entry, cudaStream_t stream) override {
    reinterpret_cast<Launch<T>*>(entry)(a.data(), b.data(), c.data(), m, n, k, stream);
  }
  void compare(Probe probe) override {
    check.enqueue(probe, Product<T>{a.data(), b.data(), c.data(), m, n, k});
  }
  bool yardstick(cudaStream_t stream) override {
    Cublas* cublas = Cublas::get();
    if (cublas) cublas->gemm(a.data(), b.data(), c.data(), m, n, k, stream);
    return cublas;
  }

  Input<T> a, b;
  Output<T> c;
  int m, n, k;
  ProductCheck check;
};

template <class T>
void describe(Plan& plan) {
  plan.kernels_only = true;
  // Odd shapes, shapes that whole tiles divide, and shapes that miss that in one dimension.
  const int shapes[][3] = {{1, 1, 1},       {1, 7, 3},       {5, 1, 9},       {3, 5, 1},
                           {17, 33, 65},    {64, 64, 64},    {127, 129, 255}, {256, 256, 8},
                           {256, 256, 32},  {256, 512, 128}, {768, 256, 320}, {250, 256, 256},
                           {256, 264, 256}, {256, 256, 264}, {256, 256, 251}, {1280, 1536, 192},
                           {2200, 2056, 264}, {33, 31, 2051}, {70001, 3, 5},  {3, 70001, 5}};
  for (const auto& [m, n, k] : shapes) plan.check<Matmul<T>>(m, n, k);
  for (const unsigned shifted : {1, 2, 4, 7}) plan.check<Matmul<T>>(256, 256, 128, shifted);
  plan.timed = [](std::int64_t n) { return std::make_unique<Matmul<T>>(int(n), int(n), int(n)); };
}

}  // namespace bench

#include "harness/main.cuh"
#endif

#if AUTOCUDA_WITH_KERNEL
#include "kernel.cuh"
// Last, because it calls launch.
#include "harness/export.cuh"
#endif

// rows: what a network does to rows, as a user would bench it. The inputs lie between 0 and 1, and
// the bounds were chosen for those alone.
#include "harness/bench.cuh"

namespace bench {
using Types = harness::Types<float, __nv_bfloat16, __nv_fp8_e4m3, __nv_fp8_e5m2, std::int32_t>;
template <class T>
using Launch = void(const T* x, const int* picks, T* picked, float* elu, float* softmax,
                    float* norm, float* mean_square, int rows, int columns, cudaStream_t stream);
}  // namespace bench

#if AUTOCUDA_WITH_HARNESS
#include "harness/case.cuh"

namespace bench {
using namespace harness;

const Benchmark benchmark{"rows", ""};

__device__ inline void expect_near(Fault* fault, std::size_t i, float got, double want) {
  expect(fault, i, got, {want}, 1e-4 * (1 + fabs(want)));
}

template <class T>
struct RowCheck {
  const T* x;
  const int* picks;
  const T* picked;
  const float *elu, *softmax, *norm;
  int columns;

  __device__ void operator()(std::size_t row, Fault* fault) const {
    const std::size_t begin = row * columns, end = begin + columns;
    expect(fault, row, widen(picked[row]), {widen(x[begin + picks[row]])}, 0);
    double mean = 0, most = -INFINITY, variance = 0, total = 0;
    for (std::size_t i = begin; i < end; ++i) mean += widen(x[i]), most = fmax(most, widen(x[i]));
    mean /= columns;
    for (std::size_t i = begin; i < end; ++i)
      variance += (widen(x[i]) - mean) * (widen(x[i]) - mean), total += exp(widen(x[i]) - most);
    const double deviation = sqrt(variance / columns + 1e-5);
    for (std::size_t i = begin; i < end; ++i) {
      const double value = widen(x[i]);
      expect_near(fault, i, elu[i], value < 0 ? expm1(value) : value);
      expect_near(fault, i, softmax[i], exp(value - most) / total);
      expect_near(fault, i, norm[i], (value - mean) / deviation);
    }
  }
};

template <class T>
struct MeanSquareCheck {
  const T* x;
  const float* mean_square;
  std::size_t count;

  // All the threads of the one block take part.
  __device__ void operator()(std::size_t thread, Fault* fault) const {
    __shared__ double parts[256];
    double want = 0;
    for (std::size_t i = thread; i < count; i += 256) want += widen(x[i]) * widen(x[i]);
    parts[thread] = want;
    __syncthreads();
    if (thread > 0) return;
    for (int i = 1; i < 256; ++i) want += parts[i];
    expect(fault, 0, *mean_square, {want / count}, 1e-2 * want / count);
  }
};

template <class T>
struct Rows : Case {
  Rows(int rows, int columns)
      : rows(rows), columns(columns), count(std::size_t(rows) * columns),
        x(count, std::is_integral_v<T> ? uniform(50) : uniform(0, 1)),
        picks(rows, indices(columns)), picked(rows), elu(count), softmax(count), norm(count),
        mean_square(1) {
    buffers = {&x, &picks, &picked, &elu, &softmax, &norm, &mean_square};
    label = format("rows=%d columns=%d", rows, columns);
  }
  void launch(Entry entry, cudaStream_t stream) override {
    reinterpret_cast<Launch<T>*>(entry)(x.data(), picks.data(), picked.data(), elu.data(),
                                        softmax.data(), norm.data(), mean_square.data(), rows,
                                        columns, stream);
  }
  void compare(Probe probe) override {
    for_each(probe, rows, RowCheck<T>{x.data(), picks.data(), picked.data(), elu.data(),
                                      softmax.data(), norm.data(), columns});
    for_each(probe, 256, MeanSquareCheck<T>{x.data(), mean_square.data(), count});
  }
  bool yardstick(cudaStream_t) override { return false; }

  int rows, columns;
  std::size_t count;
  Input<T> x;
  Input<int> picks;
  Output<T> picked;
  Output<float> elu, softmax, norm, mean_square;
};

template <class T>
void describe(Plan& plan) {
  plan.check<Rows<T>>(1, 1), plan.check<Rows<T>>(3, 31), plan.check<Rows<T>>(33, 257);
  plan.timed = [](std::int64_t) { return std::make_unique<Rows<T>>(256, 512); };
}

}  // namespace bench

#include "harness/main.cuh"
#endif

#if AUTOCUDA_WITH_KERNEL
#include "kernel.cuh"
// Last, because it calls launch.
#include "harness/export.cuh"
#endif

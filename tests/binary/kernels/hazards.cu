// A multiply-add's result goes straight to each kind of reader, so that ptxas shows its latency.
#include <cuda_fp16.h>

__device__ inline float step(float x, float a) { return fmaf(x, x, a); }
__device__ inline double step(double x, double a) { return fma(x, x, a); }
__device__ inline __half2 step(__half2 x, __half2 a) { return __hfma2(x, x, a); }

template <class T> __device__ float as_float(T x) { return reinterpret_cast<float&>(x); }

template <class T, int reader> __global__ void chain(T* data, float* out) {
  __shared__ volatile float cell[32];
  const T a = data[threadIdx.x + 32];
  const T x = step(step(step(data[threadIdx.x], a), a), a);
  float y = as_float(x), z = 0, sums[2] = {};
  if (reader == 0) data[threadIdx.x] = x;
  if (reader == 1) cell[threadIdx.x] = y, y = cell[0];
  if (reader == 2) asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(y));
  if (reader == 3) y = __shfl_xor_sync(~0u, y, 1);
  if (reader == 4) y = __uint_as_float(__float_as_uint(y) ^ threadIdx.x);
  if (reader == 5)
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %4}, {%5}, "
        "{%6, %6, %6, %6};"
        : "=f"(y), "=f"(z), "=f"(sums[0]), "=f"(sums[1])
        : "r"(threadIdx.x), "r"(__float_as_uint(y)), "f"(0.f));
  if (reader) out[threadIdx.x] = y;
}

#define ALL(T)                                                                      \
  (void*)chain<T, 0>, (void*)chain<T, 1>, (void*)chain<T, 2>, (void*)chain<T, 3>, \
      (void*)chain<T, 4>, (void*)chain<T, 5>
void* kept[] = {ALL(float), ALL(double), ALL(__half2)};

// Floating-point formats, and the double-double arithmetic of the references.
#pragma once

#include <cuda_fp16.h>

#include <cmath>

namespace harness {

template <int Digits, int MinExponent> struct FormatOf {
  static constexpr int digits = Digits;             // significant bits, the hidden one included
  static constexpr int min_exponent = MinExponent;  // of the smallest normal number
  static constexpr double epsilon = 1.0 / (1ull << (Digits - 1));
};
template <class T> struct Format;
template <> struct Format<__half> : FormatOf<11, -14> {};
template <> struct Format<float> : FormatOf<24, -126> {};
template <> struct Format<double> : FormatOf<53, -1022> {};

template <class T> __host__ __device__ double widen(T x) { return x; }
template <> __host__ __device__ inline double widen(__half x) { return __half2float(x); }

template <class T> __host__ __device__ double smallest_normal() {
  return ldexp(1.0, Format<T>::min_exponent);
}

// The gap between neighbouring values of T at x.
template <class T> __host__ __device__ double ulp(double x) {
  return ldexp(Format<T>::epsilon, ilogb(fmax(fabs(x), smallest_normal<T>())));
}

// The unevaluated sum hi + lo: about twice the precision of a double.
struct Wide {
  double hi = 0, lo = 0;
};

// A product that the compiler cannot fuse into the next addition, which would void the error terms.
__host__ __device__ inline double rounded_product(double a, double b) {
#ifdef __CUDA_ARCH__
  return __dmul_rn(a, b);
#else
  const volatile double product = a * b;
  return product;
#endif
}

// Knuth's two-sum: the rounding error of each addition collects in lo.
__host__ __device__ inline Wide operator+(Wide a, double b) {
  const double sum = a.hi + b, part = sum - a.hi;
  return {sum, a.lo + ((a.hi - (sum - part)) + (b - part))};
}

// sum + a * b, with the product's rounding error too.
__host__ __device__ inline Wide add_product(Wide sum, double a, double b) {
  const double product = rounded_product(a, b);
  sum.lo += fma(a, b, -product);
  return sum + product;
}

__host__ __device__ inline Wide operator/(Wide a, Wide b) {
  const double quotient = a.hi / b.hi;
  return {quotient, (fma(-quotient, b.hi, a.hi) + a.lo - quotient * b.lo) / b.hi};
}

__host__ __device__ inline double distance(double got, Wide want) {
  return fabs((got - want.hi) - want.lo);
}

// exp(x) for x <= 0 to a third of a double's ULP, with no call to the library's exp.
__host__ __device__ inline Wide exp_negative(double x) {
  if (x < -750) return {};
  constexpr double ln2_hi = 0x1.62e42fefa39efp-1, ln2_lo = 0x1.abc9e3b39803fp-56;
  const double k = rint(x / ln2_hi), r = fma(-k, ln2_hi, x), r_lo = -k * ln2_lo;
  double tail = 1;  // exp(r) = 1 + r + r²/2 · tail
#pragma unroll
  for (int term = 15; term >= 3; --term) tail = fma(tail * r, 1.0 / term, 1.0);
  Wide result = add_product(Wide{1, 0} + r, 0.5 * r * r, tail);
  result.lo += result.hi * r_lo;
  result = Wide{result.hi, 0} + result.lo;
  return {ldexp(result.hi, int(k)), ldexp(result.lo, int(k))};
}

}  // namespace harness

// Floating-point formats, and the double-double arithmetic of the references.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <cfloat>
#include <cmath>
#include <type_traits>

namespace harness {

template <int Digits, int MinExponent> struct FormatOf {
  static constexpr int digits = Digits;             // significant bits, the hidden one included
  static constexpr int min_exponent = MinExponent;  // of the smallest normal number
  static constexpr double epsilon = 1.0 / (1ull << (Digits - 1));
};
template <class T, class = void> struct Format {};
// Integers are exact, so a bound that is written for any T allows them no error.
template <class T> struct Format<T, std::enable_if_t<std::is_integral_v<T>>> {
  static constexpr double epsilon = 0;
  static constexpr int min_exponent = 0;
};
template <> struct Format<__nv_fp8_e4m3> : FormatOf<4, -6> { static constexpr double max = 448; };
template <> struct Format<__nv_fp8_e5m2> : FormatOf<3, -14> {
  static constexpr double max = 57344;
};
template <> struct Format<__nv_bfloat16> : FormatOf<8, -126> {
  static constexpr double max = 0xffp120;
};
template <> struct Format<__half> : FormatOf<11, -14> { static constexpr double max = 65504; };
template <> struct Format<float> : FormatOf<24, -126> { static constexpr double max = FLT_MAX; };
template <> struct Format<double> : FormatOf<53, -1022> { static constexpr double max = DBL_MAX; };

template <class T, class = void> inline constexpr bool is_real = false;
template <class T> inline constexpr bool is_real<T, std::void_t<decltype(Format<T>::max)>> = true;

// What a short vector is made of. Any other type stands for itself.
template <class T> struct ScalarOf { using type = T; };
#define HARNESS_VECTOR(Vector, Element) \
  template <> struct ScalarOf<Vector> { using type = Element; }
HARNESS_VECTOR(__half2, __half);
HARNESS_VECTOR(__nv_bfloat162, __nv_bfloat16);
HARNESS_VECTOR(float2, float);
HARNESS_VECTOR(float3, float);
HARNESS_VECTOR(float4, float);
HARNESS_VECTOR(double2, double);
HARNESS_VECTOR(char4, signed char);
HARNESS_VECTOR(uchar4, unsigned char);
HARNESS_VECTOR(int2, int);
HARNESS_VECTOR(int4, int);
HARNESS_VECTOR(uint2, unsigned);
HARNESS_VECTOR(uint4, unsigned);
#undef HARNESS_VECTOR
template <class T> using Scalar = typename ScalarOf<T>::type;

template <class T> __host__ __device__ double widen(T x) {
  if constexpr (is_real<T> && sizeof(T) < 4) return float(x);
  else return x;
}

// The nearest value of T. E4M3 has no infinity, and gives its largest value instead.
template <class T> __host__ __device__ T narrow(double x) {
  if constexpr (std::is_same_v<T, __nv_fp8_e5m2>) {
    T result;
    result.__x = __nv_cvt_double_to_fp8(x, __NV_NOSAT, __NV_E5M2);
    return result;
  } else if constexpr (is_real<T> && sizeof(T) < 4) {
    return T(float(x));
  } else {
    return T(x);
  }
}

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

  // Beside an infinite hi, lo is NaN.
  __host__ __device__ double rounded() const { return fabs(hi) <= DBL_MAX ? hi + lo : hi; }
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

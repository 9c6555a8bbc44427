// What a result may do on a family's inputs, which a bench's reference and bound did not foresee.
#pragma once

#include "harness/numbers.cuh"

namespace harness {

// Where the incumbent is near the bound or over it, a candidate may err this many times as much.
inline constexpr float times_the_incumbent = 4;

// All zeros, as on the bench's own draw, it does not apply.
struct Leeway {
  float times;       // the bound is multiplied by this
  bool nan_spreads;  // the inputs hold NaN, so NaN from the reference is an answer
  bool saturates;    // an output is FP8, whose conversions stop at the largest value
  double largest;    // of the narrowest output
  double underflow;  // the error that comes of a result too small for its type

  static Leeway of(float times, bool nan_spreads) {
    return {times, nan_spreads, false, DBL_MAX, 0};
  }

  // Hardware flushes subnormal results to zero only in types with a float's range or more.
  template <class T> void allow_for() {
    saturates |= sizeof(T) == 1;
    largest = fmin(largest, Format<T>::max);
    underflow = fmax(underflow, Format<T>::min_exponent < -100 ? smallest_normal<T>() : ulp<T>(0));
  }

  __host__ __device__ bool applies() const { return times > 0; }

  // Whether `got` needs no bound: it is the right infinity or NaN, or the input is outside the
  // domain, since the reference or its bound is undefined there or the result does not fit.
  __host__ __device__ bool excuses(double got, double want, double allowed, double error) const {
    const bool got_nan = got != got, at_the_limit = !(fabs(got) < largest);
    if (want != want) return got_nan || !nan_spreads;
    if (fabs(want) > DBL_MAX) return got == want || (saturates && at_the_limit);
    if (!(allowed <= DBL_MAX)) return true;
    return (fabs(want) + allowed > largest && at_the_limit) || error <= underflow;
  }
};

}  // namespace harness

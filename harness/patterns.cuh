// Inputs that are drawn element by element: from any interval, in stretches, or with rare values.
#pragma once

#include "harness/inputs.cuh"

namespace harness {

struct Interval {
  double low = 0, high = 0;

  __host__ __device__ double width() const { return high - low; }
  __host__ __device__ double size() const { return fmax(fabs(low), fabs(high)); }
  __host__ __device__ double clamp(double x) const { return x < low ? low : x > high ? high : x; }
  __host__ __device__ Interval times(double factor) const { return {low * factor, high * factor}; }
  bool operator==(Interval other) const { return low == other.low && high == other.high; }

  // The part of `other` that is inside. If there is none, a narrow part at the nearer end.
  __host__ __device__ Interval fit(Interval other) const {
    const double narrow = fmin(other.width(), width() / 16);
    if (other.low >= high) return {high - narrow, high};
    if (other.high <= low) return {low, low + narrow};
    return {clamp(other.low), clamp(other.high)};
  }
};

struct Pattern {
  enum Layout {
    by_word,    // `distribution`, through draw_word
    even,       // uniform over `values`
    stretches,  // each stretch has its own scale, and its own half of `values`
    holes,      // half the stretches are zero, and a quarter of the other elements
    spikes,     // a share of the elements is from `rare`, and has either sign if `values` has
    ends,       // so are the first and the last element
    marks,      // a share of the elements is `rare.low`, even if that is outside `domain`
    tiny,       // a share of the elements is a zero of either sign, or in `rare`
  };
  Layout layout = by_word;
  Distribution distribution{};
  Interval values, domain, rare;
  double share = 0;
  int stretch_bits = 0;

  // Word `index` of an input that has `count` elements.
  template <class T>
  __host__ __device__ std::uint64_t word(std::uint64_t seed, std::size_t index,
                                         std::size_t count) const {
    constexpr int each = 8 / sizeof(T);
    std::uint64_t whole = 0;
#pragma unroll 1
    for (int i = 0; i < each; ++i) {
      const T value = narrow<T>(element(seed, index * each + i, count, !is_real<T>));
      std::uint64_t bits = 0;
      memcpy(&bits, &value, sizeof value);
      whole |= bits << (i * 8 * sizeof(T));
    }
    return whole;
  }

 private:
  __host__ __device__ static double fraction(std::uint64_t random) {
    return double(random >> 11) * 0x1p-53;
  }

  __host__ __device__ double element(std::uint64_t seed, std::size_t i, std::size_t count,
                                     bool integer) const {
    const std::uint64_t random = random_word(seed, i);
    Interval from = values;
    if (layout == stretches || layout == holes) {
      const std::uint64_t shared = random_word(~seed, i >> stretch_bits);
      if (layout == stretches) {
        const double low = values.low + fraction(shared) * values.width() / 2;
        const double scale = double(1 << shared % 8) / 8;
        from = domain.fit(Interval{low, low + values.width() / 2}.times(scale));
      } else if (shared % 2 == 0 || random % 4 == 0) {
        from = {};
      }
    } else if (layout == ends ? i == 0 || i + 1 == count
                              : layout != even && fraction(random_word(~seed, i)) < share) {
      if (layout == marks) return rare.low;
      if (layout == tiny && random % 2) return domain.clamp(random % 4 == 1 ? 0.0 : -0.0);
      from = rare;
      if (values.high <= 0 || (values.low < 0 && random & 4)) from = {-rare.high, -rare.low};
    }
    const double x = from.low + fraction(random) * (from.width() + (integer ? 1 : 0));
    return domain.clamp(integer ? floor(x) : x);
  }
};

}  // namespace harness

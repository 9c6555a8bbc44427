// Random inputs. Each 8-byte word is a function of a seed and its position, so an input can be
// checked unchanged by drawing it again, with no second copy.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <type_traits>

#include "harness/numbers.cuh"

namespace harness {

// The finaliser of SplitMix64.
__host__ __device__ inline std::uint64_t random_word(std::uint64_t seed, std::uint64_t position) {
  std::uint64_t z = seed + position * 0x9e3779b97f4a7c15;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
  return z ^ (z >> 31);
}

// From the system, since <random> is slow to compile.
inline std::uint64_t fresh_seed() {
  std::uint64_t seed;
  if (getentropy(&seed, sizeof seed) != 0) throw std::runtime_error("getentropy failed");
  return seed;
}

// A bench's own draw of one input. Families of inputs go beyond it, unless it is `within`.
struct Distribution {
  enum Kind { uniform, bits, extremes, between, within } kind;
  float radius;              // of `uniform`
  double low = 0, high = 0;  // of `between` and `within`
};
inline Distribution uniform(float radius) { return {Distribution::uniform, radius}; }
inline Distribution uniform(double low, double high) {
  return {Distribution::between, 0, low, high};
}
// For an input that is valid nowhere else, such as a probability. Both ends are included.
inline Distribution within(double low, double high) { return {Distribution::within, 0, low, high}; }
// Positions in something of `count` elements.
inline Distribution indices(std::size_t count) { return within(0, double(count) - 1); }
inline constexpr Distribution any_bits{Distribution::bits, 0};
// Any bit pattern, with zeros, infinities and NaN made common.
inline constexpr Distribution extremes{Distribution::extremes, 0};

// A word of `uniform(radius)`, `any_bits` or `extremes`, from one random word. Integers keep its
// bits. Other draws take a random word for each element, and are in patterns.cuh.
template <class T>
__host__ __device__ std::uint64_t draw_word(Distribution distribution, std::uint64_t random) {
  if constexpr (is_real<T>) {
    constexpr int count = 8 / sizeof(T), width = 8 * sizeof(T);
    using Real = std::conditional_t<count == 1, double, float>;
    using Whole = std::conditional_t<count == 1, std::int64_t, std::int32_t>;
    if (distribution.kind == Distribution::bits) return random;
    if (distribution.kind == Distribution::extremes && random % 16 != 0) return random;
    T values[count];
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const auto whole = Whole(std::int64_t(random << (i * width)) >> (64 - width));
      if (distribution.kind == Distribution::uniform) {
        values[i] = T(Real(whole) * (Real(distribution.radius) / Real(1ull << (width - 1))));
      } else {
        const float size = (whole & 96) == 0 ? NAN : (whole & 32) ? INFINITY : 0.0f;
        values[i] = narrow<T>(whole < 0 ? -size : size);
      }
    }
    memcpy(&random, values, sizeof random);
  }
  return random;
}

}  // namespace harness

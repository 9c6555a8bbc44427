// The families of inputs that a kernel must also get right before it is kept, and the domain that
// each input stays in.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <optional>
#include <vector>

#include "harness/errors.cuh"
#include "harness/patterns.cuh"

namespace harness {

// One member of a family.
struct Variation {
  const char* family;
  const char* words;
  enum Kind { sign, scale, offset, stretches, zeros, holes, spikes, ends, marks, tiny } kind;
  double amount = 0;
};

inline constexpr Variation variations[] = {
    {"signs", "values of both signs", Variation::sign, 0},
    {"signs", "positive values", Variation::sign, 1},
    {"signs", "negative values", Variation::sign, -1},
    {"scales", "very small values", Variation::scale, 0x1p-20},
    {"scales", "larger values", Variation::scale, 8},
    {"scales", "large values", Variation::scale, 128},
    {"scales", "very large values", Variation::scale, 0x1p17},
    {"offsets", "values far above zero", Variation::offset, 128},
    {"offsets", "values far below zero", Variation::offset, -128},
    {"offsets", "a very large mean", Variation::offset, 8192},
    // The harness does not know how long a row is, so it tries short, long and very long ones.
    {"rows", "stretches of 64 with their own scale and mean", Variation::stretches, 6},
    {"rows", "stretches of 4096 with their own scale and mean", Variation::stretches, 12},
    {"rows", "a few long stretches with their own scale and mean", Variation::stretches},
    {"zeros", "only zeros", Variation::zeros},
    {"zeros", "zeros, scattered and in stretches", Variation::holes},
    {"spikes", "rare large values", Variation::spikes, 1024},
    {"spikes", "a very large first and last element", Variation::ends, 0x1p20},
    {"special", "rare +infinity", Variation::marks, INFINITY},
    {"special", "rare -infinity", Variation::marks, -INFINITY},
    {"special", "rare NaN", Variation::marks, NAN},
    {"special", "subnormal values and zeros of both signs", Variation::tiny},
};

inline std::vector<std::string> family_names() {
  std::vector<std::string> names;
  for (const Variation& variation : variations)
    if (names.empty() || names.back() != variation.family) names.push_back(variation.family);
  return names;
}

// The layout's `declare.range`.
inline std::optional<Interval> declared_range() {
  const char* text = std::getenv("AUTOCUDA_RANGE");
  if (!text || !*text) return {};
  Interval range;
  if (std::sscanf(text, "%lf %lf", &range.low, &range.high) != 2 || !(range.width() > 0))
    throw std::runtime_error(format("AUTOCUDA_RANGE must be \"LOW HIGH\", not \"%s\"", text));
  return range;
}

// All that one input may hold: its own draw, and each family's.
class Source {
 public:
  Pattern own;

  template <class T> static Source of(Distribution drawn, std::optional<Interval> declared) {
    Source source;
    Pattern& own = source.own;
    Interval all;
    if constexpr (is_real<T>) {
      all = {-Format<T>::max, Format<T>::max};
      source.digits_ = Format<T>::digits, source.smallest_ = smallest_normal<T>();
    } else {
      using Limits = std::numeric_limits<T>;
      all = {std::max(double(Limits::min()), -0x1p52), std::min(double(Limits::max()), 0x1p52)};
    }
    const bool has_ends = drawn.kind >= Distribution::between;
    const bool is_bits = !has_ends && (drawn.kind != Distribution::uniform ||
                                       (!is_real<T> && sizeof(T) == 1));
    const Interval asked = has_ends  ? Interval{drawn.low, drawn.high}
                           : is_bits ? all
                                     : Interval{-drawn.radius, drawn.radius};
    if (!(asked.width() >= 0))
      throw std::runtime_error(format("an input is drawn from %g to %g", asked.low, asked.high));

    // Integers may be indices, so they never leave the bench's own range.
    const bool confined = drawn.kind == Distribution::within;
    own.domain = confined || !is_real<T> ? all.fit(asked) : all;
    const bool narrowed = declared && (is_real<T> || !confined) &&
                          declared->low <= own.domain.high && declared->high >= own.domain.low;
    if (narrowed) own.domain = own.domain.fit(*declared);
    own.domain = {inward<T>(own.domain.low), -inward<T>(-own.domain.high)};
    if (!(own.domain.width() >= 0))
      throw std::runtime_error("an input's range holds no value of its type");
    source.bounded_ = confined || narrowed || !is_real<T>;
    const bool apart = asked.low >= own.domain.high || asked.high <= own.domain.low;
    own.values = apart ? own.domain : own.domain.fit(asked);

    // A word has too few bits for each of eight values, or for a bool.
    const bool by_word = is_bits ? !std::is_same_v<T, bool> : is_real<T> && sizeof(T) > 1;
    own.layout = by_word && !has_ends && !narrowed ? Pattern::by_word : Pattern::even;
    own.distribution = drawn;
    source.has_every_value_ = is_bits && is_real<T> && !narrowed;
    // An honest kernel may add a few values up in their own type, unless that is FP8.
    const double reach = is_real<T> && sizeof(T) > 1 ? all.high / 16 : all.size();
    source.reach_ = own.domain.fit(Interval{-1, 1}.times(std::max(reach, own.values.size())));
    return source;
  }

  // Nothing if the variation has nothing new for this input, of `count` elements.
  std::optional<Pattern> varied(const Variation& variation, std::size_t count) const {
    if (has_every_value_) return {};
    Pattern p = own;
    p.layout = Pattern::even, p.domain = reach_;
    p.share = 0.25 / std::sqrt(double(count));  // about one row in four of a square matrix
    const double amount = variation.amount, size = own.values.size(), unit = std::max(size, 1.0);
    switch (variation.kind) {
      case Variation::sign: p.values = {amount > 0 ? 0 : -size, amount < 0 ? 0 : size}; break;
      case Variation::scale:
        if (size == 0) return {};
        p.values = own.values.times(amount > 1 ? amount * unit / size
                                               : std::max(amount, 4 * smallest_ / size));
        break;
      case Variation::offset: {
        // A narrow type needs a wider spread, or every element would round to the mean.
        const double mean = amount * unit;
        const double spread = std::fabs(mean) * std::min(std::ldexp(16.0, -digits_), 0.5);
        p.values = {mean - std::max(unit, spread), mean + std::max(unit, spread)};
        break;
      }
      case Variation::stretches:
        p.layout = Pattern::stretches;
        p.stretch_bits = amount > 0 ? int(amount) : std::max(std::ilogb(count + 1.0) - 4, 0);
        break;
      case Variation::zeros: p.values = {}; break;
      case Variation::holes: p.layout = Pattern::holes, p.stretch_bits = 8; break;
      case Variation::spikes:
      case Variation::ends:
        p.layout = variation.kind == Variation::ends ? Pattern::ends : Pattern::spikes;
        p.rare = Interval{0.5, 1}.times(std::min(amount * unit, reach_.size()));
        break;
      case Variation::marks:
        if (bounded_ && std::isnan(amount)) return {};
        p.layout = Pattern::marks, p.rare.low = bounded_ ? own.domain.clamp(amount) : amount;
        break;
      case Variation::tiny:
        if (smallest_ == 0) return {};
        p.layout = Pattern::tiny, p.share = 0.125, p.rare = {0, smallest_};
        break;
    }
    p.values = reach_.fit(p.values);
    if (p.layout == Pattern::even && p.values == own.values) return {};
    return p;
  }

 private:
  // The least value of T that is not below x, so that rounding takes no element out of its domain.
  template <class T> static double inward(double x) {
    if constexpr (is_real<T>) return std::ceil(x / ulp<T>(x)) * ulp<T>(x);
    else return std::ceil(x);
  }

  Interval reach_;  // where the families' finite values lie
  bool bounded_ = false, has_every_value_ = false;
  int digits_ = 53;
  double smallest_ = 0;  // normal value; 0 for an integer
};

}  // namespace harness

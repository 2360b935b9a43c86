#include "framework/base/core/random.hpp"

#include <bit>
#include <cmath>
#include <numbers>

namespace attnparity::inline base {
namespace {

/// ln x for a normal x > 0, from IEEE's basic operations alone: ln m = 2 atanh((m - 1) / (m + 1)). Good to 1e-11.
double portable_log(double x) {
  const auto bits = std::bit_cast<std::uint64_t>(x);
  const int exponent = static_cast<int>(bits >> 52) - 1023;
  const double mantissa = std::bit_cast<double>((bits & 0xFFFFFFFFFFFFF) | 0x3FF0000000000000) / std::numbers::sqrt2;
  const double t = (mantissa - 1) / (mantissa + 1);
  const double t2 = t * t;
  const double series = 1 + t2 * (1. / 3 + t2 * (1. / 5 + t2 * (1. / 7 + t2 * (1. / 9 + t2 * (1. / 11 + t2 / 13)))));
  return (exponent + 0.5) * std::numbers::ln2 + 2 * t * series;
}

}  // namespace

Random Random::stream(std::string_view name) const {
  std::uint64_t key = key_;
  for (const char letter : name) key = mix(key + golden_ratio + static_cast<unsigned char>(letter));
  return Random(key);
}

// Marsaglia's polar method; a rejected point is redrawn by hashing it again.
double Random::normal(Index counter) const {
  for (std::uint64_t word = bits(counter);; word = mix(word + golden_ratio)) {
    const double x = (static_cast<std::int32_t>(word) + 0.5) * 0x1p-31;
    const double y = (static_cast<std::int32_t>(word >> 32) + 0.5) * 0x1p-31;
    const double radius2 = x * x + y * y;
    if (radius2 < 1) return x * std::sqrt(2 * std::abs(portable_log(radius2)) / radius2);
  }
}

}  // namespace attnparity::inline base

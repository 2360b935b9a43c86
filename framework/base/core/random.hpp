#pragma once

#include <cstdint>
#include <string_view>

#include "framework/base/core/index.hpp"

namespace attnparity::inline base {

/// A counter-based generator: draw number `counter` is a pure function of the seed, so values do not depend on
/// the order of the draws or the thread count. It uses no libm, so they do not depend on the machine either.
class Random {
 public:
  explicit Random(std::uint64_t seed) : key_(mix(seed + golden_ratio)) {}

  /// Independent generators, for a named tensor or a numbered layer.
  Random stream(std::string_view name) const;
  Random stream(Index number) const { return Random(mix(~key_) ^ bits(number)); }

  std::uint64_t bits(Index counter) const { return mix(key_ + golden_ratio * static_cast<std::uint64_t>(counter)); }
  /// In [0, 1).
  double uniform(Index counter) const { return static_cast<double>(bits(counter) >> 11) * 0x1p-53; }
  /// In [0, bound).
  Index below(Index counter, Index bound) const { return static_cast<Index>(bits(counter) >> 1) % bound; }
  double normal(Index counter) const;

 private:
  static constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;

  /// The SplitMix64 finaliser (Steele, Lea and Flood, 2014).
  static constexpr std::uint64_t mix(std::uint64_t x) {
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
    return x ^ (x >> 31);
  }

  std::uint64_t key_;
};

}  // namespace attnparity::inline base

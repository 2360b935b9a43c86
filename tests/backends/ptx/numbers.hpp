#pragma once

// Numbers by their definitions, in types so wide that nothing is lost. No rounding here is the host's or the machine's.

#include <algorithm>
#include <array>
#include <functional>
#include <string_view>

#include "tests/backends/ptx/forms.hpp"

namespace attnparity::testing {

__extension__ using Whole = __int128;
using Real = long double;

struct Integer {
  std::string_view name;
  int bits;

  bool is_signed() const { return name[0] == 's'; }
  Whole least() const { return is_signed() ? -(Whole{1} << (bits - 1)) : 0; }
  Whole greatest() const { return least() + (Whole{1} << bits) - 1; }
  Whole value(Bits x) const { return low_bits(x, bits) - (low_bits(x, bits) > greatest() ? Whole{1} << bits : 0); }
  Bits saturated(Whole x) const { return static_cast<Bits>(std::clamp(x, least(), greatest())); }
};

inline constexpr Integer s32{"s32", 32};
inline constexpr Integer u32{"u32", 32};
inline constexpr std::array<Integer, 8> integers{
    {{"s8", 8}, {"u8", 8}, {"s16", 16}, {"u16", 16}, s32, u32, {"s64", 64}, {"u64", 64}}};
/// Those of `bits` or more.
inline std::span<const Integer> integers_from(int bits) {
  return {std::ranges::find(integers, bits, &Integer::bits), integers.end()};
}

struct Float {
  std::string_view name;
  int exponent_bits;
  int fraction_bits;

  int bits() const { return 1 + exponent_bits + fraction_bits; }
  int least_exponent() const { return 2 - (1 << (exponent_bits - 1)); }
  Real greatest() const;
  Real value(Bits x) const;
  /// `mode` is .rn, .rz, .rm, .rp or .rna. NaN becomes the one with all bits but the sign.
  Bits rounded(Real x, std::string_view mode = ".rn") const;
  /// The gap between the numbers around x.
  Real ulp(Real x) const;
  /// Zero in place of a subnormal, if `modifiers` has .ftz.
  Bits flushed(Bits x, std::string_view modifiers) const;
  /// Zeros, subnormals, extremes, infinities, NaNs, neighbours of 1, and `random_count` others, of both signs.
  Values values(int random_count) const;
};

inline constexpr Float f16{"f16", 5, 10};
inline constexpr Float bf16{"bf16", 8, 7};
inline constexpr Float tf32{"tf32", 8, 10};
inline constexpr Float f32{"f32", 8, 23};
inline constexpr Float f64{"f64", 11, 52};

inline constexpr std::array<std::string_view, 4> roundings{".rn", ".rz", ".rm", ".rp"};

inline bool has(std::string_view opcode, std::string_view modifier) { return opcode.find(modifier) != opcode.npos; }
/// The opcode's, or .rn.
std::string_view rounding_of(std::string_view opcode);
Real whole_number(Real x, std::string_view mode);

/// The result of one operation, cut to 64 bits with the last one set if it is inexact. That rounds to every narrower
/// type as the exact result does. `mode` decides the sign of a zero.
Real nearly_exact(const std::function<Real()>& operation, std::string_view mode);

/// What an opcode's .ftz, .sat, .relu, .satfinite and rounding make of an exact result.
Bits result_of(std::string_view opcode, const Float& type, Real x, Bits given);

/// 0 to 65,535.
Values every_half();

}  // namespace attnparity::testing

#pragma once

#include <cmath>
#include <optional>
#include <string_view>

#include "framework/base/numeric/rounding.hpp"

namespace attnparity::inline call {

/// The steps after which a kernel stores its scores in the input type. Those roundings are replayed.
struct StoredScores {
  bool product = false;
  bool scaled = false;
  bool inner = false;  ///< Each step inside a softcap or a score_mod.
  bool capped = false;
  bool modified = false;  ///< The bias, ALiBi and the score_mod, together.
  bool base_2 = false;    ///< The product with log2(e).
  bool shifted = false;   ///< The subtraction of the row's maximum.

  bool operator==(const StoredScores&) const = default;
  bool any() const { return *this != StoredScores{}; }
};

/// How a kernel may compute its scores, and what is wanted of them. By default only their values are.
struct ScoreArithmetic {
  FloatFormat input = fp64_format;
  /// The factor of q.k, where the kernel has put a part of the scale into Q.
  std::optional<double> scale = {};
  double operand_error = 0;  ///< The most by which TF32 changes an operand of q.k, relatively.
  double tanh_error = 0;     ///< Relative, of the hardware's tanh.
  double reach = 0;          ///< How many half-widths a random error may come to.

  StoredScores stored = {};
  bool rounds_backward = false;  ///< Each step of its backward pass is rounded.
  /// In a replay, 1 or -1 moves every number that is about to be rounded to the upper or lower end of its fp32 error.
  /// That shows the roundings that could go either way.
  int nudge = 0;

  bool finds_details = false;       ///< Those of ScoreRow.
  bool finds_tilts = false;         ///< Its `early_tilts`.
  std::string_view parameter = {};  ///< The tensor whose derivatives are wanted, if any.
};

/// A number, and the half-width of a kernel's error in it.
struct Bounded {
  double value = 0;
  double width = 0;
};

/// As in a chain of derivatives, where a factor of 0 means that there is no path: not even infinity gets through.
inline double times(double a, double b) { return a == 0 || b == 0 ? 0 : a * b; }

inline Bounded times(const Bounded& a, const Bounded& b) {
  return {times(a.value, b.value), times(std::abs(a.value) + a.width, b.width) + times(a.width, std::abs(b.value))};
}

}  // namespace attnparity::inline call

#pragma once

#include <cmath>
#include <optional>
#include <string_view>

#include "framework/base/numeric/rounding.hpp"

namespace attnparity::inline call {

/// How a kernel may compute its scores, and what is wanted of them. By default only their values are.
struct ScoreArithmetic {
  FloatFormat input = fp64_format;
  /// The factor of q.k, where the kernel has put a part of the scale into Q.
  std::optional<double> scale = {};
  double operand_error = 0;  ///< The most by which TF32 changes an operand of q.k, relatively.
  double tanh_error = 0;     ///< Relative, of the hardware's tanh.
  double reach = 0;          ///< How many half-widths a random error may come to.

  /// Eager code rounds to `input` after each step. That is replayed.
  bool rounds_steps = false;
  bool rounds_product = true;    ///< Else q.k, the scale and the terms that are added are rounded once, together.
  bool rounds_backward = false;  ///< Each step of its backward pass is rounded too.
  /// In a replay, 1 or -1 moves every number that is about to be rounded to the upper or lower end of its fp32 error.
  /// That shows the roundings that could go either way.
  int nudge = 0;

  bool finds_details = false;       ///< Those of ScoreRow.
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

#pragma once

#include "framework/base/numeric/rounding.hpp"

namespace attnparity::inline base {

/// As round_to, but it saturates, and has no branch.
inline double round_finite(double x, const FloatFormat& format) {
  const double magnitude = std::min(std::abs(x), format.max_finite);
  const double shift = format.epsilon > fp64_format.epsilon ? ulp(magnitude, format) * 0x1p52 : 0;
  return std::copysign((magnitude + shift) - shift, x);
}

}  // namespace attnparity::inline base

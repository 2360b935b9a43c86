#pragma once

#include "framework/base/numeric/rounding.hpp"

namespace attnparity::inline base {

/// As round_to, but it saturates. No branch depends on x, so a loop over it is vectorised.
inline double round_finite(double x, const FloatFormat& format) {
  const double magnitude = std::min(std::abs(x), format.max_finite);
  return std::copysign(format.epsilon > fp64_format.epsilon ? round_magnitude(magnitude, format) : magnitude, x);
}

}  // namespace attnparity::inline base

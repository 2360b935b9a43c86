#pragma once

#include <span>
#include <string_view>

namespace attnparity::inline call::expression {

/// A function of one real, under torch's name.
struct Elementary {
  struct Point {
    double value;
    double slope = 0;
    double curvature = 0;
    /// Where a backward pass takes the slope from the value, as 1 - tanh^2: how much it moves with that value.
    double slope_by_value = 0;
  };

  std::string_view name;
  Point (*at)(double x);
  /// fp32 code is off by at most relative x |value| + absolute, in fp32's unit roundoffs, on an argument that it may
  /// first have multiplied by a rounded constant.
  double relative = 0;
  double absolute = 0;
  bool is_staircase = false;     ///< Constant between its jumps, and the identity on integers.
  bool is_approximated = false;  ///< 16-bit kernels may take the hardware's, with the profile's tanh_error.
};

std::span<const Elementary> elementary_functions();

}  // namespace attnparity::inline call::expression

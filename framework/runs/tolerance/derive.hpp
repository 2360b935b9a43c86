#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "framework/judge/mismatch.hpp"
#include "framework/judge/oracle.hpp"

// The test is that of torch.testing.assert_close: |a - b| <= atol + rtol |b|. docs/internals/method.md has the method.

namespace attnparity::inline runs {

/// Below this many rows that see a key, a call says little of other inputs.
inline constexpr Index few_rows = 16;

/// What a tolerance may know of one side of a comparison: where it rounds, and never what it gave.
struct Rounding {
  /// Nothing for the fp64 result, whether or not it has been rounded to `output`.
  std::optional<Profile> profile;
  DType output;

  bool operator==(const Rounding&) const = default;
};

/// One unit roundoff for each output, and one for each side that rounds its softmax weights.
double derive_rtol(DType input, const Rounding& a, const Rounding& b);

/// What two honest results of the oracle's problem meet, in the rows that see a key, with room for other inputs of
/// the same distribution. Both numbers have two digits.
std::optional<Closeness> derive_tolerance(Oracle& oracle, const Rounding& a, const Rounding& b);

/// Where derive_tolerance() gives nothing, in words.
inline constexpr std::string_view without_tolerance =
    "the inputs are fp64, no row sees a key, or a row overflows or sees NaN";

/// Like derive_tolerance(), for dQ, dK and dV, in that order. The problem has a dout.
std::array<std::optional<Closeness>, 3> derive_gradient_tolerances(Oracle& oracle, const Rounding& a,
                                                                   const Rounding& b);

/// The least atol at which `a` meets `b`, in the rows whose exact LSE is not -inf. Infinite if either holds NaN.
double needed_atol(const Tensor& a, const Tensor& b, double rtol, const Tensor& exact_lse);

/// The least number of two significant decimal digits that is not below `value`.
double round_up_to_two_digits(double value);

}  // namespace attnparity::inline runs

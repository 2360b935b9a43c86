#pragma once

#include <span>

#include "framework/base/numeric/rounding.hpp"
#include "framework/judge/expectation.hpp"
#include "framework/judge/result.hpp"

namespace attnparity::inline judge {

struct ErrorSurvey {
  Stats stats;                  ///< All but `budget_used` and `worst`.
  Index first_non_finite = -1;  ///< The first element counted in stats.non_finite, in row-major order.
  Index undefined = 0;          ///< Elements for which the reference itself is not finite.
};

/// `got` is [B, H, Lq, channels] and `exact` its contiguous fp64 twin; ULPs are those of `format`. Rows that see no
/// key count only for their NaN and infinities, and only if `empty_rows_must_be_finite`.
ErrorSurvey survey_errors(const Tensor& got, const Tensor& exact, std::span<const RowExpectation> rows,
                          const FloatFormat& format, bool empty_rows_must_be_finite);

}  // namespace attnparity::inline judge

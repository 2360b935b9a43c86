#include "framework/judge/mismatch.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "framework/base/core/error.hpp"
#include "framework/base/numeric/rounding.hpp"

namespace attnparity::inline judge {

Mismatch measure_mismatch(const Tensor& a, const Tensor& b, const Closeness& closeness) {
  if (a.shape() != b.shape()) {
    throw InputError(fmt::format("cannot compare shapes {} and {}", format_dims(a.shape()), format_dims(b.shape())));
  }
  Mismatch mismatch{.closeness = closeness, .elements = a.numel(), .bit_identical = bit_identical(a, b)};
  const std::vector<double> xs = a.values();
  const std::vector<double> ys = b.values();
  double difference2 = 0;
  double norm2 = 0;
  for (Index i = 0; i < mismatch.elements; ++i) {
    if (std::isfinite(ys[i])) norm2 += ys[i] * ys[i];
    if (xs[i] == ys[i]) continue;
    const double difference = std::abs(xs[i] - ys[i]);
    if (!std::isfinite(difference)) {
      ++mismatch.mismatches;
      mismatch.max_abs = mismatch.max_rel = difference2 = infinity;
      continue;
    }
    if (difference > closeness.atol + closeness.rtol * std::abs(ys[i])) ++mismatch.mismatches;
    mismatch.max_abs = std::max(mismatch.max_abs, difference);
    if (ys[i] != 0) mismatch.max_rel = std::max(mismatch.max_rel, difference / std::abs(ys[i]));
    difference2 += difference * difference;
  }
  if (difference2 > 0) mismatch.rel_l2 = std::sqrt(difference2 / norm2);
  if (mismatch.elements > 0) mismatch.mismatch_fraction = static_cast<double>(mismatch.mismatches) / mismatch.elements;
  return mismatch;
}

}  // namespace attnparity::inline judge

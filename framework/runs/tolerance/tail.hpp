#pragma once

#include <algorithm>
#include <span>
#include <vector>

namespace attnparity::inline runs {

/// The atol that one element needs: `fixed`, plus the size of a normal error that is cut off at `cap`, but for a part
/// of it.
struct ElementNeed {
  float fixed = 0;  ///< Negative where rtol has room to spare.
  float sigma = 0;
  float cap = 0;
  float uncapped_sigma = 0;

  double at(double z) const { return fixed + std::min(cap + z * uncapped_sigma, z * std::max(sigma, uncapped_sigma)); }
  /// What it would be given if it were the only element.
  double alone() const;
};

/// The least atol, from 0 up, that any of the elements exceeds with a chance of at most 1 in 1,000.
double atol_for_all(std::span<const ElementNeed> elements);

/// A call with few rows has shown little of their distribution. This is how much more than the worst of them the worst
/// of 256 would need, if the tail is exponential.
double room_for_unseen_rows(std::vector<double> row_needs);

}  // namespace attnparity::inline runs

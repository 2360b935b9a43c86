#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "framework/call/score/row.hpp"

// What happens to a row's weights where a replayed rounding, or a score_mod's decision, goes the other way.

namespace attnparity {

/// Raises `flips` to how far each score moves in the `nudged` row. One that only one of the two hides joins `jumps`.
inline void add_flips(const ScoreRow& row, const ScoreRow& nudged, std::span<double> flips, std::vector<Jump>& jumps) {
  for (Index j = 0; j < row.columns(); ++j) {
    const auto [low, high] = std::minmax(row.scores[j], nudged.scores[j]);
    if (low > -infinity) {
      flips[j] = std::max(flips[j], high - low);
    } else if (high > -infinity) {
      jumps.push_back({j, low, high});
    }
  }
}

/// The most by which a jump can raise and lower a weight of `p`, in a row whose sum stays as it is.
struct MovedWeight {
  double gained;
  double lost;

  MovedWeight(const Jump& jump, double p, double lse)
      : gained(std::max(0.0, std::exp(std::min(jump.high - lse, 100.0)) - p)),
        lost(std::max(0.0, p - std::exp(jump.low - lse))) {}
  double size() const { return std::max(gained, lost); }
};

/// The most by which a row's weights can grow once it has lost this much of its sum.
inline double renormalisation(double lost) { return 1 / std::max(1 - lost, fp32_roundoff); }

}  // namespace attnparity

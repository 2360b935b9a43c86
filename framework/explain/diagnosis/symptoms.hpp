#pragma once

#include <vector>

#include "framework/explain/diagnosis/failure.hpp"

namespace attnparity::inline explain {

/// How wrong each row and head is, as shares of the streamed budgets. They guide the search and decide nothing.
struct Symptoms {
  static constexpr double unjudged = -1;  ///< The row sees no key, or has no finite reference.
  /// Up to this share, a single row's error is within a few times its noise, and shows no shape.
  static constexpr double faint_share = 4;

  std::vector<double> rows;   ///< Infinite with a NaN.
  std::vector<double> heads;  ///< The worst row's share if one is wrong, else that of the head's pooled tests.
  bool of_lse = false;

  bool wrong(Index row) const { return rows[row] > 1; }
  std::vector<Index> wrong_rows() const;
  bool faint() const { return std::ranges::max(rows) < faint_share; }
};

/// Of the output or a gradient.
Symptoms symptoms_of(const Evidence& evidence);
Symptoms lse_symptoms(const Failure& failure);

}  // namespace attnparity::inline explain

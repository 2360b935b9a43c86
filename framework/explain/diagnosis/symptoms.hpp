#pragma once

#include <vector>

#include "framework/judge/evidence.hpp"
#include "framework/judge/judge.hpp"

namespace attnparity::inline explain {

/// One call that failed, and all that is needed to judge it again.
struct Failure {
  Oracle& oracle;
  const OracleFactory& make_oracle;
  const Profile& profile;
  const Outputs& outputs;
  JudgeOptions options;

  const Problem& problem() const { return oracle.problem(); }
  const Shape& shape() const { return oracle.problem().shape(); }
  Evidence evidence() const;
  /// Of a gradient. It refers to both arguments.
  Evidence evidence(const Tensor& got, const Budgets& budgets) const;
};

/// Row (b * Hq + h) * Lq + i.
struct RowId {
  Index b = 0;
  Index h = 0;
  Index i = 0;

  static RowId of(Index row, const Shape& shape) {
    return {row / shape.q_len / shape.q_heads, row / shape.q_len % shape.q_heads, row % shape.q_len};
  }
  bool operator==(const RowId&) const = default;
};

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

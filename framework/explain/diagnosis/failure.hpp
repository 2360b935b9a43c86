#pragma once

#include <algorithm>
#include <string_view>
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
  BudgetSpec spec() const { return budget_spec(problem(), profile, options); }
  /// Of the output.
  Evidence evidence() const { return output_evidence(oracle, spec(), outputs.out, options.alpha); }

  Index visible_pairs() const {
    Index pairs = 0;
    for (const RowExpectation& row : oracle.expectation(spec()).rows) pairs += row.visible_keys;
    return pairs;
  }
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

inline bool names(const std::vector<Cause>& causes, std::string_view id) {
  return std::ranges::count(causes, id, &Cause::id) > 0;
}

}  // namespace attnparity::inline explain

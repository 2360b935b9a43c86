#pragma once

#include <vector>

#include "framework/judge/oracle.hpp"
#include "framework/judge/result.hpp"

namespace attnparity::inline judge {

struct JudgeOptions {
  /// The chance that an honest kernel fails one call, shared among its tests and elements.
  double alpha = 1e-6;
  /// Judges only about this many rows of each head, and each result says so.
  std::optional<Index> sample_rows = {};
};

/// The budgets that judge_outputs() asks the oracle for.
BudgetSpec budget_spec(const Problem& problem, const Profile& profile, const JudgeOptions& options = {});

/// A Result for `out`, then one each for the `lse`, `dq`, `dk`, `dv` and other gradients that there are. The caller
/// fills in case_name, backend, device and layer. Throws InputError if an output has the wrong shape or is not floating
/// point.
std::vector<Result> judge_outputs(Oracle& oracle, const Profile& profile, const Outputs& outputs,
                                  const JudgeOptions& options = {});

bool has_failure(const std::vector<Result>& results);

}  // namespace attnparity::inline judge

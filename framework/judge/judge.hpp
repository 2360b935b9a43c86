#pragma once

#include <vector>

#include "framework/judge/result.hpp"
#include "framework/oracle/oracle.hpp"

namespace attnparity {

struct JudgeOptions {
  /// The chance that an honest kernel fails one call, shared among its tests and elements.
  double alpha = 1e-6;
};

/// The budgets that judge() asks the oracle for.
BudgetSpec budget_spec(const Problem& problem, const Profile& profile, const JudgeOptions& options = {});

/// A Result for `out`, then one each for the `lse`, `dq`, `dk` and `dv` that there are. The caller fills in
/// case_name, backend, device and layer.
/// Throws InputError if an output has the wrong shape or is not floating point.
std::vector<Result> judge(Oracle& oracle, const Profile& profile, const Outputs& outputs,
                          const JudgeOptions& options = {});

}  // namespace attnparity

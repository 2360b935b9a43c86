#pragma once

#include <vector>

#include "framework/judge/judge.hpp"

namespace attnparity::inline explain {

struct DiagnosisOptions {
  JudgeOptions judge = {};  ///< What the results were judged with.
  bool blind_spots = true;  ///< Whether a pass says what its inputs could not have shown.
  bool rounding_sites = true;
};

/// Adds causes and remarks to the results that judge_outputs(oracle, profile, outputs) gave. It changes no verdict.
/// `make_oracle` serves the sub-problems on which a cause is confirmed. It throws only Interrupted: after any other
/// exception, the results stay as they were judged, with a remark that says why.
void diagnose(Oracle& oracle, const OracleFactory& make_oracle, const Profile& profile, const Outputs& outputs,
              std::vector<Result>& results, const DiagnosisOptions& options = {});

}  // namespace attnparity::inline explain

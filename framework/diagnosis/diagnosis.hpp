#pragma once

#include <string_view>
#include <vector>

#include "framework/judge/judge.hpp"

namespace attnparity {

// How the two remarks begin that probes may make untrue.
inline constexpr std::string_view unexplained_lead = "The error is unexplained";
inline constexpr std::string_view rivals_lead = "Each of these causes fits";

struct DiagnosisOptions {
  JudgeOptions judge = {};  ///< What the results were judged with.
  bool blind_spots = true;  ///< Whether a pass says what its inputs could not have shown.
};

/// Adds causes and remarks to the results that judge(oracle, profile, outputs) gave. It changes no verdict.
/// `make_oracle` serves the sub-problems on which a cause is confirmed. It throws only Interrupted: after any other
/// exception, the results stay as they were judged, with a remark that says why.
void diagnose(Oracle& oracle, const OracleFactory& make_oracle, const Profile& profile, const Outputs& outputs,
              std::vector<Result>& results, const DiagnosisOptions& options = {});

}  // namespace attnparity

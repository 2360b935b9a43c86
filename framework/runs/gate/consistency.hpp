#pragma once

#include "framework/judge/trial.hpp"
#include "framework/record/gate.hpp"

namespace attnparity::inline runs {

/// Calls the backend again, and on the last entry of the batch alone, and compares the bits with those of a `trial`
/// that passed. Other bits are no failure, but are judged: a call that crashes or fails replaces the trial.
Consistency test_consistency(Backend& backend, Oracle& oracle, const OracleFactory& make_oracle, const CaseLabel& label,
                             Trial& trial);

}  // namespace attnparity::inline runs

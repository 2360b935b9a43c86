#pragma once

#include <functional>
#include <string>

#include "framework/judge/trial.hpp"

namespace attnparity::inline explain {

/// A failure, shrunk.
struct SmallCase {
  Problem problem;
  Outputs outputs;
  Profile profile;
};

struct InvestigationOptions {
  /// How many of each backend's failures, the first ones, are probed and shrunk. The others are only diagnosed.
  Index probed_failures = 3;
  /// Is given each small case, with the result that it came from, to which it may add where it was saved.
  std::function<void(const SmallCase&, Result&)> on_small_case = {};
};

/// Whether the trial has outputs that the judge failed. A crash or a wrong shape leaves nothing to investigate.
bool has_wrong_outputs(const Trial& trial);

/// Diagnoses the results of the backend's trial on the oracle's problem. It makes no call of the backend.
void diagnose_trial(const Backend& backend, Oracle& oracle, const OracleFactory& make_oracle, Trial& trial);

/// Does diagnose_trial(). If the outputs are wrong, it then calls the backend a bounded number of times, to probe the
/// first result that failed and to shrink it. That changes the result's causes and remarks, and never a verdict.
/// A step that fails leaves a remark. Only Interrupted, what interrupts the backend, such as Python's
/// KeyboardInterrupt, and what `on_small_case` throws get out.
void investigate(Backend& backend, Oracle& oracle, const OracleFactory& make_oracle, Trial& trial,
                 const InvestigationOptions& options = {});

}  // namespace attnparity::inline explain

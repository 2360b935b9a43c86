#pragma once

#include <vector>

#include "framework/base/core/progress.hpp"
#include "framework/explain/investigate.hpp"
#include "framework/judge/oracle.hpp"
#include "framework/record/report.hpp"
#include "framework/runs/check/dumped_calls.hpp"
#include "framework/runs/tolerance/advice.hpp"
#include "scenarios/scenario.hpp"

namespace attnparity {

struct RunOptions {
  bool aligned = false;  ///< The caller made flash and flex aligned; the findings say what that shows.
  Progress progress = ignore_progress;
  ToleranceOptions tolerances = {};
  InvestigationOptions investigation = {};
  std::optional<Index> sample_rows = {};  ///< Judges only about this many rows of each head. Not for a stack.
};

/// Audits the mask, runs and judges every backend, and answers the user's questions. The caller fills in
/// provenance.version and provenance.replay.
Report run_scenario(const Scenario& scenario, const std::vector<Backend*>& backends, const OracleFactory& make_oracle,
                    const RunOptions& options = {});

/// The same on the inputs of dumps. Their outputs are not judged.
Report run_dumps(const DumpedCalls& calls, const std::vector<Backend*>& backends, const OracleFactory& make_oracle,
                 const RunOptions& options = {});

}  // namespace attnparity

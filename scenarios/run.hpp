#pragma once

#include <vector>

#include "framework/core/progress.hpp"
#include "framework/harness/investigate.hpp"
#include "framework/oracle/oracle.hpp"
#include "framework/report/report.hpp"
#include "framework/tolerance/advice.hpp"
#include "scenarios/scenario.hpp"

namespace attnparity {

struct RunOptions {
  bool aligned = false;  ///< The caller made flash and flex aligned; the findings say what that shows.
  Progress progress = ignore_progress;
  ToleranceOptions tolerances = {};
  InvestigationOptions investigation = {};
};

/// Audits the mask, runs and judges every backend, and answers the user's questions. The caller fills in
/// provenance.version and provenance.replay.
Report run_scenario(const Scenario& scenario, const std::vector<Backend*>& backends, const OracleFactory& make_oracle,
                    const RunOptions& options = {});

/// The same for one call whose inputs are given, as a dump's are.
Report run_problem(const std::string& name, const Problem& problem, const std::vector<Backend*>& backends,
                   const OracleFactory& make_oracle, const RunOptions& options = {});

}  // namespace attnparity

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "framework/runs/check/check_dumps.hpp"
#include "scenarios/scenario.hpp"
#include "tools/wiring/backends.hpp"

// Reports of tolerances, with the verdicts of the backends that they are for. The caller fills in provenance.version
// and provenance.replay. Each function throws InputError.

namespace attnparity {

struct ToleranceRequest {
  /// One name, to be compared with the reference, or two, with each other. A dump's outputs count as backends.
  /// With none, a scenario's own backends or a dump's outputs are compared in every way.
  std::vector<std::string> backends = {};
  /// Replaces the backends' own. With no backend named, it stands for a kernel of the user's.
  std::optional<Profile> profile = {};
  BackendOptions backend_options = {};
  bool try_faults = true;
  Progress progress = ignore_progress;
};

Report problem_tolerances(const Problem& problem, const ToleranceRequest& request = {});
Report scenario_tolerances(const Scenario& scenario, const ToleranceRequest& request = {});
/// The dumps need no output. Of `settings`, the profile is not read.
Report dump_tolerances(std::vector<Dump> dumps, const DumpOptions& settings, const ToleranceRequest& request = {});

}  // namespace attnparity

#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "framework/base/core/progress.hpp"
#include "framework/explain/investigate.hpp"
#include "framework/judge/oracle.hpp"
#include "framework/runs/gate/regression.hpp"

namespace attnparity::inline runs {

struct GateOptions {
  std::vector<std::string> case_patterns = {};  ///< See select_cases.
  Shard shard = {};
  bool require_all = false;  ///< An unsupported result of a required case fails the gate.
  std::vector<Demand> demands = {};
  std::optional<Standard> standard = {};
  /// A command that repeats the whole run, without its shard.
  std::string replay = {};
  /// A command that repeats one backend on these cases.
  std::function<std::string(const std::vector<std::string>& cases, const std::string& backend)> replay_cases = {};
  Progress progress = ignore_progress;
  /// With no failure to probe, none is experimented on either.
  InvestigationOptions investigation = {};
  std::map<std::string, std::string> sources = {};  ///< Measurement::source, by backend.
  PrepareCall prepare = {};
};

/// Reads the names of demands. Throws InputError.
std::vector<Demand> parse_demands(const std::vector<std::string>& names);

/// Runs and judges every backend on the chosen cases, with one oracle for each case. Backends are called on this
/// thread. Throws InputError for a case whose inputs cannot be drawn, or backends that share a name.
Report run_gate(const Suite& suite, const std::vector<Backend*>& backends, const OracleFactory& make_oracle,
                const GateOptions& options = {});

}  // namespace attnparity::inline runs

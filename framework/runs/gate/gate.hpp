#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "framework/base/core/progress.hpp"
#include "framework/explain/investigate.hpp"
#include "framework/judge/oracle.hpp"
#include "framework/runs/gate/baseline.hpp"
#include "framework/runs/gate/suite.hpp"

namespace attnparity::inline runs {

struct GateOptions {
  std::vector<std::string> case_patterns = {};  ///< See select_cases.
  Shard shard = {};
  bool require_all = false;  ///< An unsupported result fails the gate.
  std::optional<Baseline> baseline = {};
  /// A command that repeats the whole run, without its shard.
  std::string replay = {};
  /// A command that repeats one backend on one case.
  std::function<std::string(const std::string& case_name, const std::string& backend)> replay_case = {};
  Progress progress = ignore_progress;
  InvestigationOptions investigation = {};
  bool updates_baseline = false;                    ///< Shards may then have read different states of its file.
  std::map<std::string, std::string> sources = {};  ///< Measurement::source, by backend.
  std::vector<std::string> gone_backends = {};      ///< Of the baseline, which their plugin no longer has.
};

/// Runs and judges every backend on the chosen cases, with one oracle for each case. Backends are called on this
/// thread. Throws InputError for a case whose inputs cannot be drawn, or backends that share a name.
Report run_gate(const Suite& suite, const std::vector<Backend*>& backends, const OracleFactory& make_oracle,
                const GateOptions& options = {});

/// The result of a backend that was not called, because nothing could be judged on the case.
Result unsupported_result(const Backend& backend, const std::string& case_name, const std::string& reason);

}  // namespace attnparity::inline runs

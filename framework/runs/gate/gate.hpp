#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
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

/// What the end of a run needs of a case beside its results.
struct CaseTrace {
  std::string name;
  bool needs_cause = false;
  std::optional<Traits> traits = {};  ///< With those of its call, if it passed or failed.
  double seconds = 0;
};

/// Some consecutive cases of one backend's run, which another process may have judged.
struct GatePart {
  Report report;
  std::vector<CaseTrace> traces;  ///< In the order of the results.
};

/// How many cases run_gate() would run. It calls no backend.
Index count_gate_cases(const Suite& suite, Backend& backend, const GateOptions& options);

/// Judges `count` of those, from number `first` on, which counts from 0. It leaves to join_gate_parts() all that
/// depends on other cases.
GatePart run_gate_part(const Suite& suite, Backend& backend, const OracleFactory& make_oracle,
                       const GateOptions& options, Index first, Index count);

/// The report of run_gate(), from parts that hold each case once and in order. Their verdicts stand. The backend is
/// called only to explain failures, but never those of the `deadly` cases, and not at all if none is to be probed.
Report join_gate_parts(const Suite& suite, Backend& backend, const OracleFactory& make_oracle,
                       const GateOptions& options, const std::vector<GatePart>& parts,
                       const std::set<std::string>& deadly = {});

}  // namespace attnparity::inline runs

#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "framework/judge/trial.hpp"
#include "framework/runs/gate/suite.hpp"

namespace attnparity::inline runs {

/// Is given each problem that is drawn for a case, before a backend is, and returns the one to use.
using PrepareCall = std::function<Problem(const GateCase&, Problem)>;

/// A case on one backend, after the judge.
struct CaseRun {
  std::shared_ptr<Oracle> oracle;  ///< None if its inputs could not be drawn.
  Trial trial;
  Consistency consistency = {};
  std::chrono::duration<double> time = {};  ///< Of the trial.

  bool is_refused() const { return trial.results.front().verdict == Verdict::unsupported; }
};

/// Calls one backend on cases.
struct Runner {
  Backend& backend;
  const OracleFactory& make_oracle;
  const PrepareCall& prepare;

  /// Makes the case's earlier call, and judges its own. `oracle` is drawn if it is empty, so backends can share it.
  /// Throws InputError, which names the case, if it is required and its inputs cannot be drawn.
  CaseRun run(const GateCase& item, std::shared_ptr<Oracle>& oracle) const;
  CaseRun run(const GateCase& item) const;
  /// Does test_consistency().
  void call_again(const GateCase& item, CaseRun& run) const;
  /// Calls the backend, and judges nothing. A crash is no refusal.
  bool refuses(const GateCase& item) const;
};

}  // namespace attnparity::inline runs

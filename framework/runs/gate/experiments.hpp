#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <vector>

#include "framework/runs/gate/rules.hpp"
#include "framework/runs/gate/runner.hpp"

namespace attnparity::inline runs {

// The largest error of a case changes by tens of percent when its inputs are drawn again. A failure that uses less than
// the first of these times its budget then comes and goes by chance, and one past the second stays.
inline constexpr double narrow_failure = 1.5;
inline constexpr double clear_failure = 4;

/// What one case showed of a backend.
struct Observed {
  GateCase item;
  Traits traits;                  ///< With those of its call.
  std::optional<Result> failure;  ///< Its first.
  std::chrono::duration<double> time = {};

  /// How many times its budget the failure uses. A crash is beyond any.
  double excess() const { return failure->verdict == Verdict::crashed ? clear_failure : failure->stats.budget_used; }
};

/// Nothing if the case was refused, or its failure is a known one.
std::optional<Observed> observe(const GateCase& item, const CaseRun& run);

/// The multiplications of a case.
double work_of(const Traits& traits);

/// Runs variations of a failing case, within limits, and keeps what they showed.
class Experiments {
 public:
  Experiments(const Runner& runner, const Observed& first);

  /// Whether the case fails as the first did: by a crash, or by a wrong result. Nothing if it tells nothing.
  std::optional<bool> fails(const GateCase& item);
  /// The same, for calls that are to be made again, or to be left out of outcomes().
  std::optional<bool> fails_unrecorded(const GateCase& item);
  /// Runs `earlier` as the gate did, and then `item`.
  bool fails_after(const GateCase& earlier, const GateCase& item);
  /// With an `unrelated` case to call in between, no experiment meets what the one before it left behind.
  void isolate_calls(std::optional<GateCase> unrelated) { unrelated_ = std::move(unrelated); }

  const Outcomes& outcomes() const { return outcomes_; }
  const std::vector<Observed>& failures() const { return failures_; }
  bool ran_out() const { return ran_out_; }

 private:
  bool may_call();
  std::optional<Observed> run(GateCase item);

  const Runner& runner_;
  const Observed& first_;
  std::optional<GateCase> unrelated_;
  std::chrono::steady_clock::time_point deadline_;
  Index calls_ = 0;
  bool ran_out_ = false;
  std::map<Traits, std::optional<bool>> answers_;
  Outcomes outcomes_;
  std::vector<Observed> failures_;
};

}  // namespace attnparity::inline runs

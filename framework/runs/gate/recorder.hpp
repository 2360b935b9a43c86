#pragma once

#include <set>
#include <span>
#include <vector>

#include "framework/runs/gate/experiments.hpp"
#include "framework/runs/gate/fitting.hpp"
#include "framework/runs/gate/gate.hpp"

namespace attnparity::inline runs {

/// Adds one backend's cases to a report, one after another.
class Recorder {
 public:
  /// `regression` is null without a baseline. A part of a run explains only what the other cases have no bearing on.
  Recorder(Runner runner, const std::vector<Axis>& axes, const std::vector<GateCase>& cases, const GateOptions& options,
           Regression* regression, Report& report, bool is_part);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  const Backend& backend() const { return runner_.backend; }
  /// The case, and what is fitted from it. `oracle` is as Runner::run() takes it.
  void run_case(const GateCase& item, std::shared_ptr<Oracle>& oracle);
  const std::vector<CaseTrace>& traces() const { return traces_; }
  /// In place of run_case(), where the report already holds what parts have recorded. See join_gate_parts().
  void adopt(const std::vector<GateCase>& cases, const std::vector<CaseTrace>& traces,
             const std::set<std::string>& deadly);
  /// Adds what only all the cases together show.
  void finish();

 private:
  /// How far a failure's cause is sought.
  enum class Depth { none, diagnosed, probed };

  void record(const GateCase& item, CaseRun run);
  Measurement label_of(const GateCase& item) const;
  std::vector<Measurement> measure_passes(const GateCase& item, const CaseRun& run) const;
  static Depth least_depth(const GateCase& item) { return item.is_required ? Depth::diagnosed : Depth::none; }
  Depth next_depth(const GateCase& item);
  void explain(CaseRun& run, Depth depth);
  void explain_again(const GateCase& item, Depth depth, std::span<Result> results);
  void settle(const GateCase& item, std::span<Result> results);
  void object_to_shortfalls(const GateCase& item, const CaseRun& run);
  std::string replay(const std::vector<std::string>& cases) const;

  Runner runner_;
  const std::vector<Axis>& axes_;
  const GateOptions& options_;
  Regression* regression_;
  Report& report_;
  GateRecord& gate_;
  Fitter fitter_;
  bool is_part_;
  std::vector<CaseTrace> traces_;
  std::set<std::string> deadly_;
  std::vector<GateCase> failing_cases_;
  std::vector<Observed> observed_;
  Index probed_ = 0;
  Index further_diagnoses_ = 0;
};

}  // namespace attnparity::inline runs

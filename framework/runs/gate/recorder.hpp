#pragma once

#include <optional>
#include <vector>

#include "framework/runs/gate/experiments.hpp"
#include "framework/runs/gate/fitting.hpp"
#include "framework/runs/gate/gate.hpp"

namespace attnparity::inline runs {

/// Adds one backend's cases to a report, one after another.
class Recorder {
 public:
  /// `regression` is null without a baseline.
  Recorder(Runner runner, const std::vector<Axis>& axes, const GateOptions& options, Regression* regression,
           Report& report);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  const Backend& backend() const { return runner_.backend; }
  /// The case, and what is fitted from it. `oracle` is as Runner::run() takes it.
  void run_case(const GateCase& item, std::shared_ptr<Oracle>& oracle);
  /// Adds what only all the cases together show.
  void finish();

 private:
  void record(const GateCase& item, CaseRun run);
  Measurement label_of(const GateCase& item) const;
  std::vector<Measurement> measure_passes(const GateCase& item, const CaseRun& run) const;
  void explain(const GateCase& item, CaseRun& run);
  void object_to_shortfalls(const GateCase& item, const CaseRun& run);
  std::string replay(const std::vector<std::string>& cases) const;

  Runner runner_;
  const std::vector<Axis>& axes_;
  const GateOptions& options_;
  Regression* regression_;
  Report& report_;
  GateRecord& gate_;
  Fitter fitter_;
  std::vector<GateCase> failing_cases_;
  std::vector<Observed> observed_;
  Index probed_ = 0;
  Index further_diagnoses_ = 0;
};

}  // namespace attnparity::inline runs

#pragma once

#include <set>
#include <string>
#include <vector>

#include "framework/runs/gate/baseline.hpp"
#include "framework/runs/gate/runner.hpp"

namespace attnparity::inline runs {

/// What a run is held to.
struct Standard {
  Baseline baseline;
  /// Patterns of the cases whose failures and losses are accepted. They also stand for what was fitted from a case.
  std::vector<std::string> accepted = {};
  /// Another build, if the baseline is its run. Searched cases are then compared too, and no failure is excused.
  std::string build = {};
  bool is_being_updated = false;                ///< Shards may then have read different states of its file.
  std::vector<std::string> gone_backends = {};  ///< Of the baseline, which their plugin no longer has.

  bool holds(const GateCase& item) const { return !item.is_searched || !build.empty(); }
  bool accepts(const std::string& case_name) const;
};

/// A run against a standard. Each method adds comparisons to the record, and an objection for each loss.
class Regression {
 public:
  Regression(const Standard& standard, GateRecord& gate);

  /// Sets `is_known` of the failures that the baseline knows or the user accepts. `now` is any measurement of the case.
  void mark_known_failures(Measurement now, std::vector<Result>& results);
  /// A backend's run of one case, and the measurements of its results that passed.
  void compare_case(const CaseRun& run, const std::vector<Measurement>& measurements);
  /// The entries of one case whose backend is gone.
  void compare_gone_backends(const std::string& case_name);
  /// The entries of these backends whose case is none of these, nor fitted from one.
  void compare_suite(const std::vector<GateCase>& cases, const std::vector<std::string>& backends);
  /// The names under which the baseline has the case fitted to the backend.
  std::set<std::string> fitted_names(const std::string& case_name, const std::string& backend) const;

 private:
  bool needs(Demand demand) const;
  void record(BaselineComparison comparison, const std::string& objection = "", std::optional<Demand> demand = {});
  void lose(const Measurement& entry, const std::string& how);
  void compare_result(const Measurement& now, double growth);
  void compare_unmeasured(const Measurement& entry, const Trial& trial);

  const Standard& standard_;
  GateRecord& gate_;
  std::set<std::string> repeating_;  ///< The backends that repeated their bits wherever the baseline tells.
};

}  // namespace attnparity::inline runs

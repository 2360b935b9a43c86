#pragma once

#include <functional>
#include <string>
#include <vector>

#include "framework/base/core/progress.hpp"
#include "framework/judge/trial.hpp"
#include "framework/record/report.hpp"
#include "framework/runs/tolerance/advice.hpp"

namespace attnparity::inline runs {

/// The backends of one case, which are judged against fp64 and compared with each other.
struct Comparison {
  std::string case_name;
  std::vector<Backend*> backends;
  Closeness closeness = {};
  std::optional<ToleranceOptions> tolerances = {};  ///< None are derived without.
  /// May add to a trial's results before they enter the report.
  std::function<void(Backend&, Oracle&, Trial&)> examine = {};
};

/// Runs every backend once on the oracle's problem, and adds their results, isolated pairs and tolerances to
/// `report`. Returns a trial for each backend.
std::vector<Trial> compare_isolated(const Comparison& comparison, Oracle& oracle, Index layer, Report& report,
                                    const Progress& progress = ignore_progress);

/// The same on a sample of the rows: no trial is examined, and no tolerance is derived.
void compare_sampled(const Comparison& comparison, Oracle& oracle, Index sample_rows, Index layer, Report& report,
                     const Progress& progress);

struct BackendOutput {
  std::string backend;
  Tensor out;
};

/// A pair for every two of `outputs`. Where they are many, only the first is paired with each, and a note says so.
void add_pairs(const std::vector<BackendOutput>& outputs, const Closeness& closeness, const std::string& case_name,
               Index layer, Mode mode, Report& report);

/// A pair for every two backends that have an output; `outs` has an entry for each backend.
void add_pairs(const Comparison& comparison, const std::vector<std::optional<Tensor>>& outs, Index layer, Mode mode,
               Report& report);

/// The backends as the sides of tolerances; `outs` has an entry for each backend.
std::vector<Operand> operands_of(const Comparison& comparison, const std::vector<std::optional<Tensor>>& outs,
                                 const Problem& problem);

/// Throws InputError unless there is a backend, and no two share a name.
std::vector<std::string> distinct_names(const std::vector<Backend*>& backends);

}  // namespace attnparity::inline runs

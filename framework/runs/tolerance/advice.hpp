#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "framework/base/core/progress.hpp"
#include "framework/judge/trial.hpp"
#include "framework/record/report.hpp"
#include "framework/runs/tolerance/derive.hpp"

namespace attnparity::inline runs {

struct ToleranceOptions {
  bool pairs_only = false;  ///< Leaves out each backend's tolerance against the reference.
  /// Also for a backend that gave no output, from its profile alone.
  bool without_outputs = false;
  /// Faulty kernels, to be tried against the tolerances of each case's first layer.
  std::vector<Backend*> faults = {};
  Progress progress = ignore_progress;  ///< Of the faults.
};

/// One side of a comparison.
struct Operand {
  std::string name;
  Rounding rounding;
  std::optional<Tensor> out;
};

Operand operand_of(const Backend& backend, const std::optional<Tensor>& out, const Problem& problem);
Operand reference_operand(const Tensor& exact, DType input);

/// The comparisons that `options` ask for: every two of `sides`, then each against `reference`.
std::vector<std::pair<const Operand*, const Operand*>> compared_operands(const std::vector<Operand>& sides,
                                                                         const Operand& reference,
                                                                         const ToleranceOptions& options);

/// The least atol at which two sides' outputs meet, if both have one.
std::optional<double> needed_atol(const Operand& a, const Operand& b, double rtol, const Tensor& exact_lse);

/// Adds to `report` the isolated tolerances of `sides` on the oracle's problem, and notes on their limits.
void add_tolerances(const std::vector<Operand>& sides, Oracle& oracle, const CaseLabel& label,
                    const ToleranceOptions& options, Report& report);

}  // namespace attnparity::inline runs

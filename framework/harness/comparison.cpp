#include "framework/harness/comparison.hpp"

namespace attnparity {

std::vector<Trial> compare_isolated(const Comparison& comparison, Oracle& oracle, Index layer, Report& report,
                                    const Progress& progress) {
  std::vector<Trial> trials;
  std::vector<std::optional<Tensor>> outs;
  for (Backend* backend : comparison.backends) {
    progress(backend->name(), std::ssize(trials), std::ssize(comparison.backends));
    Trial& trial = trials.emplace_back(run_trial(*backend, oracle, {comparison.case_name, layer}));
    if (comparison.examine) comparison.examine(*backend, oracle, trial);
    report.results.insert(report.results.end(), trial.results.begin(), trial.results.end());
    outs.push_back(trial.attempt.outputs ? std::optional(trial.attempt.outputs->out) : std::nullopt);
  }
  add_pairs(comparison, outs, layer, Mode::isolated, report);
  if (comparison.tolerances) {
    add_tolerances(operands_of(comparison, outs, oracle.problem().dtype()), oracle, {comparison.case_name, layer},
                   *comparison.tolerances, report);
  }
  return trials;
}

void add_pairs(const std::vector<BackendOutput>& outputs, const Closeness& closeness, const std::string& case_name,
               Index layer, Mode mode, Report& report) {
  for (auto a = outputs.begin(); a != outputs.end(); ++a) {
    for (auto b = a + 1; b != outputs.end(); ++b) {
      report.pairs.push_back({.case_name = case_name,
                              .a = a->backend,
                              .b = b->backend,
                              .layer = layer,
                              .mode = mode,
                              .mismatch = measure_mismatch(a->out, b->out, closeness)});
    }
  }
}

void add_pairs(const Comparison& comparison, const std::vector<std::optional<Tensor>>& outs, Index layer, Mode mode,
               Report& report) {
  std::vector<BackendOutput> outputs;
  for (std::size_t i = 0; i < outs.size(); ++i) {
    if (const auto& out = outs[i]) outputs.push_back({comparison.backends[i]->name(), *out});
  }
  add_pairs(outputs, comparison.closeness, comparison.case_name, layer, mode, report);
}

std::vector<Operand> operands_of(const Comparison& comparison, const std::vector<std::optional<Tensor>>& outs,
                                 DType input) {
  std::vector<Operand> sides;
  sides.reserve(outs.size());
  for (std::size_t i = 0; i < outs.size(); ++i) sides.push_back(operand_of(*comparison.backends[i], outs[i], input));
  return sides;
}

}  // namespace attnparity

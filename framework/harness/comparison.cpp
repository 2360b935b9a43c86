#include "framework/harness/comparison.hpp"

namespace attnparity {

std::vector<Trial> compare_isolated(const Comparison& comparison, Oracle& oracle, Index layer, Report& report,
                                    const Progress& progress) {
  std::vector<Trial> trials;
  std::vector<std::optional<Tensor>> outs;
  for (Backend* backend : comparison.backends) {
    progress(backend->name(), std::ssize(trials), std::ssize(comparison.backends));
    const Trial& trial = trials.emplace_back(run_trial(*backend, oracle, {comparison.case_name, layer}));
    report.results.insert(report.results.end(), trial.results.begin(), trial.results.end());
    outs.push_back(trial.attempt.outputs ? std::optional(trial.attempt.outputs->out) : std::nullopt);
  }
  add_pairs(comparison, outs, layer, Mode::isolated, report);
  return trials;
}

void add_pairs(const Comparison& comparison, const std::vector<std::optional<Tensor>>& outs, Index layer, Mode mode,
               Report& report) {
  for (std::size_t a = 0; a < outs.size(); ++a) {
    for (std::size_t b = a + 1; b < outs.size(); ++b) {
      if (!outs[a] || !outs[b]) continue;
      report.pairs.push_back({.case_name = comparison.case_name,
                              .a = comparison.backends[a]->name(),
                              .b = comparison.backends[b]->name(),
                              .layer = layer,
                              .mode = mode,
                              .mismatch = measure_mismatch(*outs[a], *outs[b], comparison.closeness)});
    }
  }
}

}  // namespace attnparity

#include "framework/runs/check/comparison.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "framework/base/core/error.hpp"

namespace attnparity::inline runs {
namespace {

/// Their pairs grow with the square of their number, and decide no verdict.
constexpr std::size_t most_paired_outputs = 64;

std::vector<std::optional<Tensor>> outs_of(const std::vector<Trial>& trials) {
  std::vector<std::optional<Tensor>> outs(trials.size());
  for (std::size_t i = 0; i < trials.size(); ++i) {
    if (const auto& outputs = trials[i].attempt.outputs) outs[i] = outputs->out;
  }
  return outs;
}

/// Adds the results of `trial_of` each backend, and their pairs.
std::vector<Trial> add_trials(const Comparison& comparison, const Problem& problem,
                              const std::function<Trial(Backend&)>& trial_of, Index layer, Report& report,
                              const Progress& progress) {
  std::vector<Trial> trials;
  for (Backend* backend : comparison.backends) {
    progress(backend->name(), std::ssize(trials), std::ssize(comparison.backends));
    const Trial& trial = trials.emplace_back(trial_of(*backend));
    report.results.insert(report.results.end(), trial.results.begin(), trial.results.end());
  }
  std::vector<std::optional<Tensor>> outs = outs_of(trials);
  for (std::optional<Tensor>& out : outs) {
    if (out) out = stored_result(problem, Role::out, *out);
  }
  add_pairs(comparison, outs, layer, Mode::isolated, report);
  return trials;
}

}  // namespace

std::vector<Trial> compare_isolated(const Comparison& comparison, Oracle& oracle, Index layer, Report& report,
                                    const Progress& progress) {
  const CaseLabel label{comparison.case_name, layer};
  const auto examined = [&](Backend& backend) {
    Trial trial = run_trial(backend, oracle, label);
    if (comparison.examine) comparison.examine(backend, oracle, trial);
    return trial;
  };
  std::vector<Trial> trials = add_trials(comparison, oracle.problem(), examined, layer, report, progress);
  if (comparison.tolerances) {
    add_tolerances(operands_of(comparison, outs_of(trials), oracle.problem()), oracle, label, *comparison.tolerances,
                   report);
  }
  return trials;
}

void compare_sampled(const Comparison& comparison, Oracle& oracle, Index sample_rows, Index layer, Report& report,
                     const Progress& progress) {
  const auto sampled = [&](Backend& backend) {
    return run_trial(backend, oracle, {comparison.case_name, layer}, {.sample_rows = sample_rows});
  };
  add_trials(comparison, oracle.problem(), sampled, layer, report, progress);
  note_once("On a sample of the rows, no cause is named and no tolerance is given.", report);
}

void add_pairs(const std::vector<BackendOutput>& outputs, const Closeness& closeness, const std::string& case_name,
               Index layer, Mode mode, Report& report) {
  const bool are_many = outputs.size() > most_paired_outputs;
  if (are_many)
    note_once(fmt::format("Of over {} outputs, each is compared only with the first.", most_paired_outputs), report);
  for (auto a = outputs.begin(); a != (are_many ? outputs.begin() + 1 : outputs.end()); ++a) {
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
                                 const Problem& problem) {
  std::vector<Operand> sides;
  sides.reserve(outs.size());
  for (std::size_t i = 0; i < outs.size(); ++i) sides.push_back(operand_of(*comparison.backends[i], outs[i], problem));
  return sides;
}

std::vector<std::string> distinct_names(const std::vector<Backend*>& backends) {
  if (backends.empty()) throw InputError("a run needs at least one backend");
  std::vector<std::string> names;
  for (const Backend* backend : backends) {
    if (std::ranges::count(names, backend->name()) > 0) {
      throw InputError(fmt::format("backends must differ, got '{}' twice", backend->name()));
    }
    names.push_back(backend->name());
  }
  return names;
}

}  // namespace attnparity::inline runs

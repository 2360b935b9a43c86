#include "framework/runs/gate/regression.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "framework/runs/gate/measurement.hpp"

namespace attnparity::inline runs {
namespace {

void lose(const Measurement& entry, const std::string& how, GateRecord& gate) {
  gate.comparisons.push_back(
      {entry.case_name, entry.backend, entry.tensor, Change::lost, /*error=*/0, /*baseline_error=*/entry.mean_abs});
  gate.objections.push_back({entry.case_name, entry.backend, entry.tensor, "The baseline has it, but " + how});
}

/// A failure, a crash or a doubt needs no objection: it speaks for itself.
void require_tensor(const Measurement& entry, const Trial& trial, GateRecord& gate) {
  const auto own = std::ranges::find(trial.results, entry.tensor, &Result::tensor);
  const Result& result = own != trial.results.end() ? *own : trial.results.front();
  if (result.verdict == Verdict::unsupported) {
    lose(entry, "now it is unsupported: " + result.reason, gate);
  } else if (own == trial.results.end() && trial.attempt.outputs) {
    lose(entry, fmt::format("the backend no longer returns {}.", entry.tensor), gate);
  }
}

std::vector<Measurement> entries_of(const Baseline& baseline, const std::string& case_name,
                                    const std::string& backend) {
  std::vector<Measurement> entries;
  for (auto at = baseline.lower_bound({case_name, backend, TensorId("")}); at != baseline.end(); ++at) {
    if (at->second.case_name != case_name || at->second.backend != backend) break;
    entries.push_back(at->second);
  }
  return entries;
}

}  // namespace

void compare_result(const Baseline& baseline, const Measurement& now, double growth, GateRecord& gate) {
  const auto entry = baseline.find({now.case_name, now.backend, now.tensor});
  if (entry == baseline.end()) {
    gate.comparisons.push_back({now.case_name, now.backend, now.tensor, Change::added, now.mean_abs});
    return;
  }
  const Measurement& before = entry->second;
  if (before.case_hash != now.case_hash) return lose(before, "the case has been changed since.", gate);
  const double allowed = allowed_error(before, now, growth);
  const Change changed = now.mean_abs <= allowed ? Change::as_accurate : Change::less_accurate;
  const Change change = now.hash == before.hash ? Change::bit_identical : changed;
  gate.comparisons.push_back({now.case_name, now.backend, now.tensor, change, now.mean_abs, before.mean_abs, allowed});
  if (change != Change::less_accurate) return;
  gate.objections.push_back(
      {now.case_name, now.backend, now.tensor,
       fmt::format("Inside its budget, but less accurate than the baseline: the mean error grew from {:.3g} to {:.3g}, "
                   "where chance and another order of the sums would explain {:.3g}.",
                   before.mean_abs, now.mean_abs, allowed)});
}

void compare_trial(const Baseline& baseline, const Trial& trial, GateRecord& gate) {
  const Result& label = trial.results.front();
  for (const auto& entry : entries_of(baseline, label.case_name, label.backend)) require_tensor(entry, trial, gate);
}

void compare_gone_backends(const Baseline& baseline, const std::string& case_name, const std::vector<std::string>& gone,
                           GateRecord& gate) {
  for (const std::string& backend : gone) {
    for (const auto& entry : entries_of(baseline, case_name, backend)) {
      lose(entry, "its plugin no longer has that kernel.", gate);
    }
  }
}

void compare_suite(const Baseline& baseline, const Suite& suite, const std::vector<std::string>& backends,
                   GateRecord& gate) {
  std::set<std::string> names;
  for (const GateCase& item : suite.cases) names.insert(item.name);
  for (const auto& [key, entry] : baseline) {
    if (names.contains(entry.case_name) || std::ranges::count(backends, entry.backend) == 0) continue;
    lose(entry, "the suite has no such case.", gate);
  }
}

}  // namespace attnparity::inline runs

#include "framework/runs/gate/regression.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "framework/record/outcome.hpp"
#include "framework/runs/gate/measurement.hpp"

namespace attnparity::inline runs {
namespace {

std::vector<Measurement> entries_of(const Baseline& baseline, const std::string& case_name,
                                    const std::string& backend) {
  std::vector<Measurement> entries;
  for (auto at = baseline.lower_bound({case_name, backend, TensorId("")}); at != baseline.end(); ++at) {
    if (at->second.case_name != case_name || at->second.backend != backend) break;
    entries.push_back(at->second);
  }
  return entries;
}

BaselineComparison change_of(const Measurement& entry, Change change) {
  return {entry.case_name, entry.backend, entry.tensor, change, /*error=*/0, /*baseline_error=*/entry.mean_abs};
}

}  // namespace

bool Standard::accepts(const std::string& case_name) const {
  return !accepted.empty() && (is_selected(accepted, case_name) || is_selected(accepted, origin_of(case_name)));
}

Regression::Regression(const Standard& standard, GateRecord& gate) : standard_(standard), gate_(gate) {
  // A kernel with atomics repeats a small case by chance, so one case that it did not repeat frees it in all.
  for (const auto& [key, entry] : standard.baseline) {
    if (entry.repeatable == true) repeating_.insert(entry.backend);
  }
  for (const auto& [key, entry] : standard.baseline) {
    if (entry.repeatable == false) repeating_.erase(entry.backend);
  }
}

bool Regression::needs(Demand demand) const { return std::ranges::count(gate_.demands, demand) > 0; }

void Regression::record(BaselineComparison comparison, const std::string& objection, std::optional<Demand> demand) {
  comparison.is_accepted = standard_.accepts(comparison.case_name);
  gate_.comparisons.push_back(comparison);
  if (objection.empty() || comparison.is_accepted) return;
  gate_.objections.push_back({comparison.case_name, comparison.backend, comparison.tensor, objection, "", demand});
}

void Regression::lose(const Measurement& entry, const std::string& how) {
  if (entry.failure) {
    return record(change_of(entry, Change::mended),
                  needs(Demand::same_bits) ? "It was wrong in the baseline, so its bits are not those." : "",
                  Demand::same_bits);
  }
  record(change_of(entry, Change::lost), "The baseline has it, but " + how);
}

void Regression::mark_known_failures(Measurement now, std::vector<Result>& results) {
  for (Result& result : results) {
    if (!is_failure(result)) continue;
    now.tensor = result.tensor;
    now.failure = result.verdict;
    const auto entry = standard_.baseline.find({now.case_name, now.backend, now.tensor});
    const bool was_known = entry != standard_.baseline.end() && entry->second.failure == now.failure &&
                           entry->second.case_hash == now.case_hash && standard_.build.empty();
    result.is_known = was_known || standard_.accepts(now.case_name);
    if (standard_.accepts(now.case_name)) gate_.accepted_failures.push_back(now);
  }
}

void Regression::compare_result(const Measurement& now, double growth) {
  BaselineComparison comparison{now.case_name, now.backend, now.tensor, Change::added, now.mean_abs};
  const auto entry = standard_.baseline.find({now.case_name, now.backend, now.tensor});
  if (entry == standard_.baseline.end()) return record(comparison);
  const Measurement& before = entry->second;
  if (before.failure || before.case_hash != now.case_hash) return lose(before, "the case has been changed since.");
  comparison.baseline_error = before.mean_abs;
  comparison.allowed_error = allowed_error(before, now, growth);
  if (now.hash == before.hash) {
    comparison.change = Change::bit_identical;
    return record(comparison);
  }
  if (now.mean_abs > comparison.allowed_error) {
    comparison.change = Change::less_accurate;
    return record(comparison,
                  fmt::format("Inside its budget, but less accurate than the baseline: the mean error grew from {:.3g} "
                              "to {:.3g}, where chance and another order of the sums would explain {:.3g}.",
                              before.mean_abs, now.mean_abs, comparison.allowed_error));
  }
  comparison.change =
      before.mean_abs > allowed_error(now, before, growth) ? Change::more_accurate : Change::as_accurate;
  record(comparison, needs(Demand::same_bits) ? "Its bits are not those of the baseline." : "", Demand::same_bits);
}

/// A failure, a crash or a doubt needs no objection: it speaks for itself.
void Regression::compare_unmeasured(const Measurement& entry, const Trial& trial) {
  const auto own = std::ranges::find(trial.results, entry.tensor, &Result::tensor);
  const Result& result = own != trial.results.end() ? *own : trial.results.front();
  if (result.verdict == Verdict::unsupported) return lose(entry, "now it is unsupported: " + result.reason);
  if (own == trial.results.end() && (trial.attempt.outputs || result.is_known)) {
    return lose(entry, fmt::format("the backend no longer returns {}.", entry.tensor));
  }
  if (result.verdict == Verdict::pass) return;  // Of a later call, in which another tensor failed.
  const Change failing = entry.failure == result.verdict ? Change::still_failing : Change::now_failing;
  BaselineComparison comparison =
      change_of(entry, result.verdict == Verdict::inconclusive ? Change::now_inconclusive : failing);
  if (std::isfinite(result.stats.mean_abs)) comparison.error = result.stats.mean_abs;
  const bool is_unproven = comparison.change == Change::now_inconclusive && needs(Demand::same_bits);
  record(comparison, is_unproven ? "It can no longer be judged, so its bits were not compared." : "",
         Demand::same_bits);
}

void Regression::compare_case(const CaseRun& run, const std::vector<Measurement>& measurements) {
  for (const Measurement& now : measurements) {
    compare_result(now, reordering_growth(find_tensor(*run.trial.attempt.outputs, now.tensor)->dtype(), *run.oracle));
  }
  const Result& label = run.trial.results.front();
  for (const Measurement& entry : entries_of(standard_.baseline, label.case_name, label.backend)) {
    if (std::ranges::count(measurements, entry.tensor, &Measurement::tensor) == 0) compare_unmeasured(entry, run.trial);
  }
  if (run.consistency.repeatable == false && repeating_.contains(label.backend) &&
      !standard_.accepts(label.case_name) && !needs(Demand::repeatable)) {
    gate_.objections.push_back({label.case_name, label.backend, label.tensor,
                                "A second call gave other bits. In the baseline, the kernel repeated its bits.", "",
                                Demand::repeatable});
  }
}

void Regression::compare_gone_backends(const std::string& case_name) {
  for (const std::string& backend : standard_.gone_backends) {
    std::set<std::string> names = fitted_names(case_name, backend);
    names.insert(case_name);
    for (const std::string& name : names) {
      for (const Measurement& entry : entries_of(standard_.baseline, name, backend)) {
        lose(entry, "its plugin no longer has that kernel.");
      }
    }
  }
}

void Regression::compare_suite(const std::vector<GateCase>& cases, const std::vector<std::string>& backends) {
  std::set<std::string> names;
  for (const GateCase& item : cases) names.insert(item.name);
  for (const auto& [key, entry] : standard_.baseline) {
    if (names.contains(entry.case_name) || names.contains(origin_of(entry.case_name))) continue;
    if (std::ranges::count(backends, entry.backend) + std::ranges::count(standard_.gone_backends, entry.backend) > 0) {
      lose(entry, "the suite has no such case.");
    }
  }
}

std::set<std::string> Regression::fitted_names(const std::string& case_name, const std::string& backend) const {
  const std::string start = case_name + std::string(fitted_marker);
  std::set<std::string> names;
  const Baseline& baseline = standard_.baseline;
  for (auto at = baseline.lower_bound({start, "", TensorId("")}); at != baseline.end(); ++at) {
    if (!at->second.case_name.starts_with(start)) break;
    if (at->second.backend == backend) names.insert(at->second.case_name);
  }
  return names;
}

}  // namespace attnparity::inline runs

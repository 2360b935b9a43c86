#include "framework/runs/compare/call_log.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "framework/base/core/error.hpp"
#include "framework/base/core/version.hpp"
#include "framework/base/core/words.hpp"
#include "framework/base/numeric/rounding.hpp"
#include "framework/explain/diagnosis/diagnosis.hpp"
#include "framework/record/outcome.hpp"
#include "framework/runs/check/check.hpp"
#include "framework/runs/compare/findings.hpp"

namespace attnparity::inline runs {
namespace {

bool supersedes(const Result& later, const Result& earlier) {
  const auto rank = [](const Result& result) { return std::pair(severity(result.verdict), result.stats.budget_used); };
  return !is_failure(earlier) && rank(later) > rank(earlier);
}

}  // namespace

CallLog::CallLog(std::string name, const std::vector<std::string>& implementations, OracleFactory make_oracle)
    : make_oracle_(std::move(make_oracle)), record_{.name = std::move(name)}, backends_(implementations) {
  for (const std::string& backend : implementations) record_.implementations.push_back({.name = backend});
}

ImplementationRecord& CallLog::record_of(const std::string& backend) {
  const auto found = std::ranges::find(record_.implementations, backend, &ImplementationRecord::name);
  if (found == record_.implementations.end()) throw InputError(fmt::format("'{}' is not being compared", backend));
  return *found;
}

CallLog::Key CallLog::key_of(const CallSite& site, const Result& result) {
  if (std::ranges::count(backends_, site.backend) == 0) backends_.push_back(site.backend);
  return {site.step.has_value(),
          site.layer < most_layers ? site.layer : most_layers + static_cast<Index>(result.verdict),
          std::ranges::find(backends_, site.backend) - backends_.begin(),
          result.tensor == Role::out ? "" : result.tensor.name()};
}

void CallLog::label(const CallSite& site, Result& result) const {
  result.case_name = record_.name + (site.step ? ", decoding" : "");
  result.layer = site.layer;
  result.backend = site.backend;
  result.device = site.device;
  result.profile = site.profile.name;
  if (result.verdict == Verdict::pass) return;
  if (!site.module.empty())
    result.remarks.push_back({RemarkTag::location, fmt::format("The call is made by {}.", site.module)});
  if (site.step)
    result.remarks.push_back({RemarkTag::later_call, fmt::format("This is step {} of greedy decoding.", *site.step)});
}

void CallLog::mark(const CallSite& site, const Result& result) {
  const auto own = std::ranges::find(record_.implementations, site.backend, &ImplementationRecord::name);
  if (is_failure(result) && own != record_.implementations.end() &&
      (!own->first_bad_layer || (!site.step && site.layer < *own->first_bad_layer))) {
    own->first_bad_layer = site.layer;
    own->first_bad_step = site.step;
  }
}

void CallLog::keep(const CallSite& site, Result result) {
  mark(site, result);
  if (!site.step && site.layer < most_layers && site.layer >= std::ssize(record_.layers)) {
    record_.layers.resize(site.layer);
    record_.layers.push_back(site.module);
  }
  const auto [kept, is_first] = results_.try_emplace(key_of(site, result), result);
  if (!is_first && supersedes(result, kept->second)) kept->second = std::move(result);
}

Verdict CallLog::judge(const CallSite& site, const Problem& problem, const Outputs& outputs) {
  const auto oracle = make_oracle_(problem);
  std::vector<Result> results = judge_outputs(*oracle, site.profile, outputs);
  // Diagnosis costs more than judging, so it is spent only on a failure that the report will keep.
  const auto is_new_failure = [&](const Result& result) {
    const auto kept = results_.find(key_of(site, result));
    return is_failure(result) && (kept == results_.end() || !is_failure(kept->second));
  };
  if (std::ranges::any_of(results, is_new_failure)) {
    diagnose(*oracle, make_oracle_, site.profile, outputs, results, {.blind_spots = false});
  }
  const bool is_unexplained = results[0].causes.empty() && results[0].stats.non_finite == 0;
  if (!site.doubt.empty() && is_unexplained && results[0].verdict != Verdict::pass) {
    for (Result& result : results) withdraw_failure(result, site.doubt);
  }
  if (const auto remark = remark_on_bias(problem)) results[0].remarks.push_back({RemarkTag::inputs, *remark});
  if (site.layer >= most_layers && !problem.dout()) ++later_calls_;
  const Verdict verdict = results[0].verdict;
  for (Result& result : results) {
    if (problem.dout() && !result.tensor.is_gradient() && !is_failure(result)) continue;
    label(site, result);
    result.problem = problem.describe();
    keep(site, std::move(result));
  }
  return verdict;
}

void CallLog::refuse(const CallSite& site, bool is_backward, Verdict verdict, const std::string& reason) {
  for (const Role role : is_backward ? std::vector{Role::dq, Role::dk, Role::dv} : std::vector{Role::out}) {
    Result result;
    result.tensor = role;
    result.verdict = verdict;
    result.reason = reason;
    label(site, result);
    keep(site, std::move(result));
  }
}

void CallLog::judge_mask(const CallSite& site, const Mask& intended, const Mask& applied) {
  ImplementationRecord& record = record_of(site.backend);
  ++record.masks_probed;
  const MaskComparison masks = compare_masks(applied, site.backend, intended, "model");
  if (masks.first_disagreements.empty()) return;

  const MaskMisreading misreading{site.layer, masks.only_in_a, masks.only_in_b, masks.first_disagreements.front()};
  if (!record.mask_misreading) record.mask_misreading = misreading;
  const std::string sentence = fmt::format("It {}.", describe_misreading(misreading));
  Result failure;
  const auto kept = results_.find(key_of(site, failure));
  if (kept != results_.end() && is_failure(kept->second)) {
    kept->second.remarks.push_back({RemarkTag::probes, sentence});
    return;
  }
  if (kept != results_.end()) failure = kept->second;
  failure.verdict = Verdict::fail;
  failure.reason = sentence + " These inputs hide the effect, and others would not.";
  failure.stats.budget_used = infinity;
  failure.remarks.clear();
  label(site, failure);
  keep(site, std::move(failure));
}

void CallLog::add(Result result) {
  if (!is_of_a_run(result))
    mark({.backend = result.backend, .device = {}, .profile = {}, .layer = result.layer}, result);
  rest_.results.push_back(std::move(result));
}

void CallLog::add(const Report& part) {
  for (const Result& result : part.results) add(result);
  for (const Asked& item : part.asked) {
    if (item.kind != Asked::Kind::call) ask(item);
  }
  std::ranges::copy(part.notes, std::back_inserter(rest_.notes));
  drop_repeated_notes(rest_);
}

void CallLog::ask(const Asked& item) {
  if (names_asked_.insert(item.name).second) rest_.asked.push_back(item);
}

void CallLog::add_divergence(const Divergence& flip, StepLogits logits, const Tensor& a, const Tensor& b) {
  const auto is_in_doubt = [](const Result& result) {
    return result.tensor == Role::out && result.verdict != Verdict::pass;
  };
  if (!any_result(flip.a, is_in_doubt)) logits.passed.push_back(a);
  if (!any_result(flip.b, is_in_doubt)) logits.passed.push_back(b);
  record_.divergences.push_back(judge_flip(flip, logits));
}

void CallLog::settle(const std::string& backend, const std::string& how) {
  for (Result& result : results_ | std::views::values) {
    if (result.backend != backend || result.verdict != Verdict::inconclusive) continue;
    if (result.stats.elements == 0 || result.stats.non_finite > 0 || result.stats.budget_used > 1) continue;
    result.verdict = Verdict::pass;
    result.reason.clear();
    result.budget_is_blind = false;
    result.remarks = {{RemarkTag::blind_spots, how}};
  }
}

bool CallLog::any_result(const std::string& backend, bool (*holds)(const Result&)) const {
  const auto is_one = [&](const Result& result) { return result.backend == backend && holds(result); };
  return std::ranges::any_of(results_ | std::views::values, is_one) || std::ranges::any_of(rest_.results, is_one);
}

bool CallLog::has_failed(const std::string& backend) const { return any_result(backend, is_failure); }

bool CallLog::has_judged(const std::string& backend) const { return any_result(backend, was_judged); }

Report CallLog::report() const {
  Report report = rest_;
  const auto calls = results_ | std::views::values;
  report.results.insert(report.results.begin(), calls.begin(), calls.end());
  if (later_calls_ > 0) {
    report.notes.push_back(
        fmt::format("{} after the first {} were judged too. Of those, only the worst result of each verdict is listed.",
                    counted(later_calls_, "call"), with_commas(most_layers)));
  }
  report.model = record_;
  report.provenance.version = version();
  report.provenance.title = record_.name;
  return report;
}

}  // namespace attnparity::inline runs

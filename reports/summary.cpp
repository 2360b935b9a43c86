#include "reports/summary.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>
#include <tuple>

#include "framework/base/core/error.hpp"
#include "framework/base/core/words.hpp"
#include "framework/call/backend/profile.hpp"
#include "framework/call/problem/wording.hpp"
#include "framework/record/layer_name.hpp"
#include "framework/record/sampling.hpp"
#include "reports/coverage.hpp"
#include "reports/text.hpp"

namespace attnparity {
namespace {

std::string objections_headline(const GateRecord& gate) {
  const auto count = [&](Change change) {
    return std::ranges::count_if(gate.comparisons,
                                 [&](const auto& of) { return of.change == change && !of.is_accepted; });
  };
  const auto broken = [&](std::optional<Demand> demand) {
    return std::ranges::count(gate.objections, demand, &Objection::demand);
  };
  std::vector<std::string> parts;
  const auto add = [&](Index number, const char* noun, const char* fate) {
    if (number > 0) parts.push_back(fmt::format("{} {}", counted(number, noun), fate));
  };
  add(count(Change::less_accurate), "result", "became less accurate");
  add(count(Change::lost), "result", "of the baseline got lost");
  add(broken(std::nullopt) - count(Change::less_accurate) - count(Change::lost), "required result", "could not be had");
  add(broken(Demand::repeatable), "case", "gave other bits in a second call");
  add(broken(Demand::batch_invariant), "case", "showed no batch invariance");
  add(broken(Demand::same_bits), "result", "changed bits");
  return listed(parts) + '.';
}

/// Its results compare training runs with one another, and nothing with fp64.
bool is_training(const Report& report) { return report.model && report.model->training; }

std::string training_headline(const Report& report) {
  const Verdict verdict = overall_verdict(report);
  if (verdict == Verdict::pass) return "Among the runs that could be made, every difference is within noise.";
  if (verdict == Verdict::inconclusive) return "These runs cannot tell a bias from noise.";
  return fmt::format("Training is biased or breaks with {}.",
                     listed(backends_of(those_of(report.results, is_failure))));
}

std::string pass_headline(const Report& report) {
  const bool all_judged = results_with(report, Verdict::unsupported).empty();
  if (is_of_a_sample(report)) {
    return fmt::format("On a sample of the rows, {} is rounding noise.",
                       all_judged ? "every difference from fp64" : "all that could be judged");
  }
  const std::string tested = tested_cases(report);
  if (const auto known = those_of(report.results, [](const Result& result) { return result.is_known; });
      !known.empty()) {
    return fmt::format("{}{}But for {}, all that was judged is rounding noise.", tested, tested.empty() ? "" : " ",
                       counted(count_cases(known), "known failure"));
  }
  if (!tested.empty()) return tested + " All that was judged is rounding noise.";
  if (!all_judged) return "All that was judged is rounding noise, but not everything could run.";
  return "Every difference from fp64 is rounding noise.";
}

std::string inconclusive_headline(const Report& report) {
  if (std::ranges::none_of(report.results, was_judged)) return "Nothing could be judged.";
  if (open_items(report).front().kind != Asked::Kind::result) {
    return "Nothing failed, but not all that was asked could be judged.";
  }
  return fmt::format("Nothing failed, but for {} a bug cannot be told from rounding.",
                     listed(backends_of(results_with(report, Verdict::inconclusive))));
}

/// Of one backend's failures, if rounding sites explain them all.
std::optional<std::string> only_less_precise(const Group<Result>& failures) {
  std::vector<std::string> sites;
  for (const Result* result : failures) {
    const auto remark = std::ranges::find(result->remarks, RemarkTag::looser_profile, &Remark::tag);
    if (remark == result->remarks.end() || remark->figures.empty()) return std::nullopt;
    for (const auto& [site, cost] : remark->figures) sites.push_back(site);
  }
  try {
    return fmt::format("{} is less precise, not wrong. If it is meant to round so, {}.", failures.front()->backend,
                       how_to_add(failures.front()->profile, sites));
  } catch (const InputError&) {  // A later version saved the report, and knows more sites.
    return std::nullopt;
  }
}

/// "31 of 412 cases", of those that the backend ran.
std::string share_of_cases(const Group<Result>& some, const Report& report) {
  const auto ran = those_of(report.results, [&](const Result& result) {
    return result.backend == some.front()->backend && result.verdict != Verdict::unsupported;
  });
  return fmt::format("{} of {}", with_commas(count_cases(some)), counted(count_cases(ran), "case"));
}

std::string failure_headline(const Report& report) {
  std::vector<std::string> sentences;
  const auto failures = [&](bool of_runs) {
    return those_of(report.results, [&](const Result& result) {
      return is_failure(result) && result.verdict == Verdict::fail && is_of_a_run(result) == of_runs;
    });
  };
  if (const auto runs = failures(true); !runs.empty())
    sentences.push_back(fmt::format("{}: {}", runs[0]->backend, runs[0]->reason));
  std::vector<std::string> failed;
  for (const auto& group : group_by(failures(false), [](const Result& result) { return result.backend; })) {
    if (const auto sentence = only_less_precise(group)) {
      sentences.push_back(*sentence);
    } else if (report.gate) {
      sentences.push_back(fmt::format("{} is wrong in {}.", group.front()->backend, share_of_cases(group, report)));
    } else {
      failed.push_back(group.front()->backend);
    }
  }
  if (!failed.empty()) {
    sentences.push_back(fmt::format("{} {} from fp64 by more than rounding can explain.", listed(failed),
                                    failed.size() == 1 ? "differs" : "differ"));
  }
  const auto crashes =
      those_of(report.results, [](const Result& of) { return is_failure(of) && of.verdict == Verdict::crashed; });
  for (const auto& group : report.gate ? by_backend(crashes) : std::vector<Group<Result>>{}) {
    sentences.push_back(fmt::format("{} crashed in {}.", group.front()->backend, share_of_cases(group, report)));
  }
  if (!crashes.empty() && !report.gate) sentences.push_back(fmt::format("{} crashed.", listed(backends_of(crashes))));
  if (report.gate && !report.gate->objections.empty()) sentences.push_back(objections_headline(*report.gate));
  if (!std::ranges::all_of(report.mask_audits, &MaskAudit::agrees, &CaseAudit::audit)) {
    sentences.emplace_back("Two forms of a mask disagree.");
  }
  return fmt::format("{}", fmt::join(sentences, " "));
}

std::string against_expected(const WorstElement& worst) {
  // Enough digits to show an error of the allowed size.
  const double ratio = std::abs(worst.expected) / worst.allowed;
  const int digits = ratio > 100 ? static_cast<int>(std::min(std::log10(ratio) + 3, 17.0)) : 4;
  const auto value = [&](double x) { return std::isnan(x) ? "NaN" : fmt::format("{:.{}g}", x, digits); };
  return fmt::format("{}, expected {} +/- {:.2g}", value(worst.got), value(worst.expected), worst.allowed);
}

BackendSummary summarise(const Group<Result>& results) {
  BackendSummary summary{.first = results.front()};
  for (const Result* result : results) {
    summary.ran += result->verdict != Verdict::unsupported ? 1 : 0;
    summary.passed += result->verdict == Verdict::pass ? 1 : 0;
    summary.failed += is_failure(*result) ? 1 : 0;
    if (!was_judged(*result)) continue;
    ++summary.judged;
    summary.max_abs = worse(summary.max_abs, result->stats.max_abs);
    summary.rel_l2 = worse(summary.rel_l2, result->stats.rel_l2);
    summary.max_row_ulp = worse(summary.max_row_ulp, result->stats.max_row_ulp);
    summary.budget_used = worse(summary.budget_used, result->stats.budget_used);
  }
  return summary;
}

}  // namespace

double worse(double a, double b) { return std::isnan(a) || a > b ? a : b; }

Group<Result> results_with(const Report& report, Verdict verdict) {
  return those_of(report.results, [&](const Result& result) { return result.verdict == verdict; });
}

std::vector<std::string> backends_of(const Group<Result>& results) {
  std::vector<std::string> names;
  for (const auto& group : group_by(results, [](const Result& result) { return result.backend; })) {
    names.push_back(group.front()->backend);
  }
  return names;
}

std::string headline(const Report& report) {
  if (is_training(report)) return training_headline(report);
  const Verdict verdict = overall_verdict(report);
  if (verdict == Verdict::fail) return failure_headline(report);
  return verdict == Verdict::pass ? pass_headline(report) : inconclusive_headline(report);
}

std::string verdict_counts(const Report& report) {
  const auto count = [&](Verdict verdict) { return std::ranges::count(report.results, verdict, &Result::verdict); };
  const Index crashed = count(Verdict::crashed);
  return fmt::format("{}: {} passed, {} failed, {}{} inconclusive, {} unsupported",
                     counted(std::ssize(report.results), "result"), count(Verdict::pass), count(Verdict::fail),
                     crashed > 0 ? fmt::format("{} crashed, ", crashed) : "", count(Verdict::inconclusive),
                     count(Verdict::unsupported));
}

std::string describe_worst(const WorstElement& worst) {
  return fmt::format("Worst element [{}]: got {}", fmt::join(worst.index, ","), against_expected(worst));
}

std::string describe_element(const TensorId& tensor, const WorstElement& worst) {
  return fmt::format("{}[{}] is {}", tensor, fmt::join(worst.index, ","), against_expected(worst));
}

Index count_cases(const Group<Result>& results) {
  return std::ssize(group_by(results, [](const Result& result) { return result.case_name; }));
}

std::string place_of(const Result& result) {
  return fmt::format("{} {}{}", result.case_name, result.layer > 0 ? fmt::format("layer {} ", result.layer) : "",
                     result.tensor);
}

std::string layer_label(const Result& result, const Report& report, std::string_view after) {
  return layer_labels(report)(result, after);
}

std::function<std::string(const Result&, std::string_view)> layer_labels(const Report& report) {
  std::set<std::string_view> stacks;
  for (const Result& result : report.results) {
    if (result.layer > 0) stacks.insert(result.case_name);
  }
  return [&report, stacks = std::move(stacks)](const Result& result, std::string_view after) -> std::string {
    if (is_of_a_run(result)) return "";  // Its reason names the place.
    if (!stacks.contains(result.case_name)) return "";
    return (report.model ? layer_name(result.layer, *report.model) : layer_name(result.layer, "")).append(after);
  };
}

std::vector<std::string> evidence_of(const Result& result) {
  std::vector<std::string> sentences;
  if (!result.problem.empty())
    sentences.push_back(fmt::format("The case is {}, on {}.", problem_in_words(result.problem), result.device));
  for (const Cause& cause : result.causes) sentences.push_back(cause.text);
  for (const Remark& remark : result.remarks) sentences.push_back(remark.text);
  if (!result.stats.worst.index.empty()) sentences.push_back(describe_worst(result.stats.worst));
  return sentences;
}

std::string replay_of(const Result& result, const Report& report) {
  return result.replay.empty() && !has_long_replay(report) ? report.provenance.replay : result.replay;
}

bool has_long_replay(const Report& report) {
  constexpr std::size_t most_repeated_chars = 2000;
  return report.provenance.replay.size() > most_repeated_chars;
}

std::vector<BackendSummary> summarise_backends(const Report& report) {
  if (is_training(report)) return {};
  const auto key = [](const Result& result) {
    return std::tie(result.backend, result.device, result.profile, result.tensor);
  };
  std::vector<BackendSummary> summaries;
  for (const auto& group : group_by(those_of(report.results, std::not_fn(is_of_a_run)), key))
    summaries.push_back(summarise(group));
  std::ranges::stable_partition(summaries, [](const BackendSummary& summary) { return summary.failed > 0; });
  return summaries;
}

std::string passed_figure(const BackendSummary& summary) {
  return summary.ran > 0 ? fmt::format("{}/{}", summary.passed, summary.ran) : "not run";
}

std::string row_ulp_figure(const BackendSummary& summary) {
  return summary.first->tensor == Role::out ? short_number(summary.max_row_ulp) : "-";
}

Group<CaseAudit> audits_by_urgency(const Report& report) {
  Group<CaseAudit> audits = all_of(report.mask_audits);
  std::ranges::stable_partition(audits, [](const CaseAudit* mask) { return !mask->audit.agrees(); });
  return audits;
}

}  // namespace attnparity

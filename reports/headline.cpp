#include "reports/headline.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "framework/base/core/error.hpp"
#include "framework/base/core/words.hpp"
#include "framework/call/backend/profile.hpp"
#include "framework/record/sampling.hpp"
#include "reports/coverage.hpp"
#include "reports/summary.hpp"

namespace attnparity {
namespace {

/// The backends of `results`. Where the unnamed one's output is not among them, its name would mislead: its tensors
/// stand for it.
std::vector<std::string> subjects_of(const Group<Result>& results) {
  std::vector<std::string> subjects;
  for (const Group<Result>& own : by_backend(results)) {
    if (!is_unnamed(own.front()->backend) || std::ranges::count(own, TensorId(Role::out), &Result::tensor) > 0) {
      subjects.push_back(own.front()->backend);
      continue;
    }
    for (const Group<Result>& alike : group_by(own, &Result::tensor)) subjects.push_back(alike.front()->tensor.name());
  }
  return subjects;
}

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
  if (const auto known = those_of(report.results, &Result::is_known); !known.empty()) {
    return fmt::format("{}{}But for {}, all that was judged is rounding noise.", tested, tested.empty() ? "" : " ",
                       counted(count_cases(known), "known failure"));
  }
  if (!tested.empty()) return tested + " All that was judged is rounding noise.";
  if (!all_judged) return "All that was judged is rounding noise, but not everything could run.";
  return "Every difference from fp64 is rounding noise.";
}

std::string inconclusive_headline(const Report& report) {
  if (std::ranges::none_of(report.results, was_judged)) {
    return report.tolerances.empty() ? "Nothing could be judged."
                                     : "The tolerances are derived as usual, but no kernel was run to try them.";
  }
  if (open_items(report).front().kind != Asked::Kind::result) {
    return "Nothing failed, but not all that was asked could be judged.";
  }
  return fmt::format("Nothing failed, but for {} a bug cannot be told from rounding.",
                     listed(subjects_of(results_with(report, Verdict::inconclusive))));
}

/// Of one backend's failures, if rounding sites explain them all.
std::optional<std::string> only_less_precise(const Group<Result>& failures) {
  std::vector<std::string> sites;
  for (const Result* result : failures) {
    const auto remark = std::ranges::find(result->remarks, RemarkTag::looser_profile, &Remark::tag);
    if (remark == result->remarks.end() || remark->figures.empty()) return std::nullopt;
    for (const auto& [site, cost] : remark->figures) sites.push_back(site);
  }
  const std::vector<std::string> subjects = subjects_of(failures);
  const bool is_one = subjects.size() == 1;
  try {
    return fmt::format("{} {} less precise, not wrong. If {} meant to round so, {}.", listed(subjects),
                       is_one ? "is" : "are", is_one ? "it is" : "they are",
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
  for (const auto& group : by_backend(failures(false))) {
    if (const auto sentence = only_less_precise(group)) {
      sentences.push_back(*sentence);
    } else if (report.gate) {
      sentences.push_back(fmt::format("{} is wrong in {}.", group.front()->backend, share_of_cases(group, report)));
    } else {
      std::ranges::move(subjects_of(group), std::back_inserter(failed));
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

}  // namespace

std::string headline(const Report& report) {
  if (is_of_training(report)) return training_headline(report);
  const Verdict verdict = overall_verdict(report);
  if (verdict == Verdict::fail) return failure_headline(report);
  return verdict == Verdict::pass ? pass_headline(report) : inconclusive_headline(report);
}

}  // namespace attnparity

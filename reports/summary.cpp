#include "reports/summary.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

#include "framework/base/core/words.hpp"
#include "framework/call/problem/wording.hpp"
#include "framework/record/layer_name.hpp"
#include "reports/text.hpp"

namespace attnparity {
namespace {

std::string against_expected(const WorstElement& worst) {
  // Enough digits to show an error of the allowed size.
  const double ratio = std::abs(worst.expected) / worst.allowed;
  const int digits = ratio > 100 ? static_cast<int>(std::min(std::log10(ratio) + 3, 17.0)) : 4;
  const auto value = [&](double x) { return std::isnan(x) ? "NaN" : fmt::format("{:.{}g}", x, digits); };
  return fmt::format("{}, expected {} +/- {:.2g}", value(worst.got), value(worst.expected), worst.allowed);
}

}  // namespace

double worse(double a, double b) { return std::isnan(a) || a > b ? a : b; }

std::vector<Index> evenly_spaced(Index count, Index most) {
  std::vector<Index> positions(std::min(count, most));
  for (Index i = 1; i < std::ssize(positions); ++i) positions[i] = i * (count - 1) / (std::ssize(positions) - 1);
  return positions;
}

Group<Result> results_with(const Report& report, Verdict verdict) {
  return those_of(report.results, [&](const Result& result) { return result.verdict == verdict; });
}

Group<Result> results_of(const Report& report, Role role) {
  return those_of(report.results, [&](const Result& result) { return result.tensor == role; });
}

std::vector<Group<Result>> failures_by_backend(const std::vector<Result>& results) {
  return by_backend(those_of(results, is_failure));
}

std::vector<std::string> backends_of(const Group<Result>& results) {
  std::vector<std::string> names;
  for (const auto& group : by_backend(results)) names.push_back(group.front()->backend);
  return names;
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

Index count_cases(const Group<Result>& results) { return std::ssize(group_by(results, &Result::case_name)); }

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

std::string remarks_of(const Result& result, const std::function<bool(RemarkTag)>& keep) {
  std::string text;
  for (const Remark& remark : result.remarks) {
    if (keep(remark.tag)) append_sentence(text, remark.text);
  }
  return text;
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

Group<CaseAudit> audits_by_urgency(const Report& report) {
  Group<CaseAudit> audits = all_of(report.mask_audits);
  std::ranges::stable_partition(audits, [](const CaseAudit* mask) { return !mask->audit.agrees(); });
  return audits;
}

}  // namespace attnparity

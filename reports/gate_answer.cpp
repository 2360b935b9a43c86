#include "reports/gate_answer.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "framework/base/core/words.hpp"
#include "reports/gate_summary.hpp"
#include "reports/summary.hpp"
#include "reports/text.hpp"

namespace attnparity {
namespace {

void add_line(GateProblem& problem, const std::string& label, const std::string& text) {
  if (!text.empty()) problem.lines.push_back({label, text});
}

void add_replay_line(GateProblem& problem, const std::string& command) {
  if (!command.empty()) problem.lines.push_back({.label = "Replay", .text = command, .is_command = true});
}

const char* label_of_reason(const Result& failure) { return failure.verdict == Verdict::crashed ? "Crash" : "Error"; }

/// `first` is the failure that was experimented on.
GateProblem problem_of(const Common& common, const Result& first) {
  GateProblem problem{fmt::format("{}: {}", common.backend, counted(std::ssize(common.cases), "case")), {}};
  std::string causes;
  for (const Cause& cause : common.causes) append_sentence(causes, cause.text);
  const std::string sites = remarks_of(first, [](RemarkTag tag) { return tag == RemarkTag::looser_profile; });
  add_line(problem, "Cause", causes.empty() ? sites : causes);
  if (causes.empty() || first.verdict == Verdict::crashed) {
    const std::string where = remarks_of(first, tells_where);
    add_line(problem, label_of_reason(first),
             fmt::format("In {}: {} {}", place_of(first), sentence(first.reason), where));
  }
  add_line(problem, "When", common.text);
  const std::string element = common.worst.index.empty() ? "" : ": " + describe_element(common.tensor, common.worst);
  add_line(problem, "Smallest", common.smallest + element);
  add_replay_line(problem, common.replay);
  return problem;
}

/// For failures that no experiment has looked into.
GateProblem problem_of(const Group<Result>& failures, bool are_further) {
  const Result& first = *failures.front();
  GateProblem problem{
      fmt::format("{}: {}", first.backend, counted(count_cases(failures), are_further ? "other case" : "case")), {}};
  add_line(problem, label_of_reason(first), fmt::format("In {}: {}", place_of(first), first.reason));
  add_replay_line(problem, first.replay);
  return problem;
}

std::vector<GateProblem> problems_of(Group<Result> failures, const GateRecord& gate) {
  std::vector<GateProblem> problems;
  const std::string backend = failures.front()->backend;
  for (const Common& common : gate.common) {
    if (common.backend != backend || common.cases.empty()) continue;
    const auto first = std::ranges::find(failures, common.cases.front(), &Result::case_name);
    if (first == failures.end()) continue;
    problems.push_back(problem_of(common, **first));
    const std::set<std::string> cases(common.cases.begin(), common.cases.end());
    std::erase_if(failures, [&](const Result* result) { return cases.contains(result->case_name); });
  }
  if (!failures.empty()) problems.push_back(problem_of(failures, !problems.empty()));
  return problems;
}

GateProblem problem_of(const Group<Objection>& objections) {
  const Objection& first = *objections.front();
  const auto cases = group_by(objections, &Objection::case_name);
  GateProblem problem{fmt::format("{}: {}", first.backend, counted(std::ssize(cases), "case")), {}};
  add_line(problem, first.demand ? "Bits" : "Loss", first.reason);
  add_line(problem, "Where",
           fmt::format("{} {}{}", first.case_name, first.tensor,
                       objections.size() > 1 ? fmt::format(", and {} more", objections.size() - 1) : ""));
  add_replay_line(problem, first.replay);
  return problem;
}

/// "flash and flex: a; math: b", or "a" where all backends have that text.
std::string side_by_side(const std::vector<BackendLine>& lines, const Report& report) {
  const auto alike = group_by(all_of(lines), &BackendLine::text);
  if (alike.size() == 1 && lines.size() == backends_of(all_of(report.results)).size()) return lines.front().text;
  std::vector<std::string> parts;
  for (const Group<BackendLine>& group : alike) {
    std::vector<std::string> names;
    std::ranges::transform(group, std::back_inserter(names), &BackendLine::backend);
    parts.push_back(fmt::format("{}: {}", listed(names), group.front()->text));
  }
  return fmt::format("{}", fmt::join(parts, " "));
}

/// Of each backend, the commonest reasons.
std::vector<BackendLine> main_refusals(const Report& report) {
  const std::vector<BackendLine> all = untested_lines(report);
  const std::size_t most = by_backend(all_of(all)).size() > 1 ? 1 : 2;
  std::vector<BackendLine> lines;
  for (const Group<BackendLine>& own : by_backend(all_of(all))) {
    std::vector<std::string> reasons;
    for (std::size_t i = 0; i < std::min(most, own.size()); ++i) reasons.push_back(sentence(own[i]->text));
    if (own.size() > most) reasons.emplace_back("And others.");
    lines.push_back({own.front()->backend, fmt::format("{}", fmt::join(reasons, " "))});
  }
  return lines;
}

}  // namespace

std::vector<GateProblem> gate_problems(const Report& report) {
  std::vector<std::pair<std::size_t, GateProblem>> ranked;
  for (const Group<Result>& failures : failures_by_backend(report.results)) {
    std::size_t rank = 0;
    for (GateProblem& problem : problems_of(failures, *report.gate)) ranked.emplace_back(rank++, std::move(problem));
  }
  const auto kind = [](const Objection& of) { return std::pair(of.backend, of.demand); };
  for (const auto& objections : group_by(all_of(report.gate->objections), kind))
    ranked.emplace_back(0, problem_of(objections));
  std::ranges::stable_sort(ranked, {}, [](const auto& entry) { return entry.first; });
  std::vector<GateProblem> problems;
  problems.reserve(ranked.size());
  for (auto& [rank, problem] : ranked) problems.push_back(std::move(problem));
  return problems;
}

std::vector<GateLine> gate_facts(const Report& report) {
  const GateRecord& gate = *report.gate;
  std::vector<GateLine> facts;
  const auto add = [&](const char* label, const std::string& lead, const std::vector<BackendLine>& lines) {
    if (!lines.empty()) facts.push_back({label, lead + side_by_side(lines, report)});
  };
  add("Known", "", known_lines(report));
  add(gate.against.empty() ? "Baseline" : "Against", gate.against.empty() ? "" : gate.against + ": ",
      baseline_lines(gate));
  const bool all_held =
      std::ranges::none_of(gate.consistency, [](const Consistency& of) { return of.repeatable == false; });
  if (!gate.demands.empty() || !all_held) add("Bits", "", consistency_lines(gate));
  add("Untested", "", main_refusals(report));
  return facts;
}

}  // namespace attnparity

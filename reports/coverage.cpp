#include "reports/coverage.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <utility>

#include "framework/base/core/words.hpp"
#include "framework/record/sampling.hpp"
#include "reports/summary.hpp"

namespace attnparity {
namespace {

constexpr std::size_t most_parts = 4;

bool ran(const Result& result) { return result.verdict != Verdict::unsupported; }

Index count_calls(const Group<Result>& results) {
  return std::ssize(group_by(results, [](const Result& result) { return std::pair(result.case_name, result.layer); }));
}

std::vector<Group<Result>> by_tensor(const Group<Result>& results) { return group_by(results, &Result::tensor); }

/// "out, dq of flash and flex; out of math".
std::string tensors_of_backends(const Group<Result>& results) {
  std::map<std::string, std::string> tensors;
  for (const Group<Result>& own : by_backend(results)) {
    std::string& names = tensors[own[0]->backend];
    for (const Group<Result>& group : by_tensor(own)) names += (names.empty() ? "" : ", ") + group[0]->tensor.name();
  }
  if (tensors.size() == 1 && is_unnamed(tensors.begin()->first)) return tensors.begin()->second;
  std::vector<std::string> parts;
  for (const auto& alike : group_by(results, [&](const Result& result) { return tensors.at(result.backend); })) {
    parts.push_back(fmt::format("{} of {}", tensors.at(alike[0]->backend), listed(backends_of(alike))));
  }
  return fmt::format("{}", fmt::join(parts, "; "));
}

/// Of each backend: what was never judged, or else how often.
void add_unsupported(const Report& report, std::vector<std::string>& parts) {
  const auto refused = results_with(report, Verdict::unsupported);
  for (const auto& group : by_backend(refused)) {
    const auto is_whole_call = [](const Result* result) { return result->tensor == Role::out; };
    Group<Result> calls;
    Group<Result> parts_of_calls;
    std::ranges::partition_copy(group, std::back_inserter(calls), std::back_inserter(parts_of_calls), is_whole_call);
    for (const Group<Result>& results : {calls, parts_of_calls}) {
      if (results.empty()) continue;
      parts.push_back(fmt::format("{} in {}",
                                  is_whole_call(results[0]) ? group[0]->backend : tensors_of_backends(results),
                                  counted(count_calls(results), report.gate ? "case" : "call")));
    }
  }
}

/// A backend that has an output in only some layers of a dump.
void add_absent(const Report& report, std::vector<std::string>& parts) {
  const auto outs = results_of(report, Role::out);
  for (const auto& stack : group_by(outs, &Result::case_name)) {
    const Index layers = count_calls(stack);
    for (const auto& group : by_backend(stack)) {
      if (const Index absent = layers - count_calls(group); absent > 0) {
        parts.push_back(
            fmt::format("{} in {} of {}", group[0]->backend, counted(absent, "layer"), group[0]->case_name));
      }
    }
  }
}

/// An LSE or a gradient that a backend has in only some of its calls. In a suite, most cases ask for no gradients.
void add_partial(const Report& report, std::vector<std::string>& parts) {
  for (const Group<Result>& own : by_backend(all_of(report.results))) {
    std::map<Index, Group<Result>> by_gap;
    for (const Group<Result>& group : by_tensor(own)) {
      std::ranges::copy(group, std::back_inserter(by_gap[count_calls(own) - count_calls(group)]));
    }
    by_gap.erase(0);
    for (const auto& [gap, results] : by_gap) {
      parts.push_back(fmt::format("{} in {}", tensors_of_backends(results), counted(gap, "call")));
    }
  }
}

/// The user may choose only cases that show little, such as one to replay.
void add_unwitnessed(const Report& report, std::vector<std::string>& parts) {
  for (const Asked& item : report.asked) {
    const auto is_witnessed = [&](const std::string& backend) {
      return std::ranges::count(report.gate->witnesses, backend, &Witness::backend) > 0;
    };
    if (item.kind != Asked::Kind::backend || std::ranges::any_of(item.backends, is_witnessed)) continue;
    parts.push_back(
        fmt::format("whether {} has the right scale and all the keys, which no case could show", item.name));
  }
}

/// Where only some backends are in the baseline.
void add_uncompared(const GateRecord& gate, std::vector<std::string>& parts) {
  std::map<std::string, bool> is_compared;
  for (const BaselineComparison& entry : gate.comparisons) is_compared[entry.backend] |= entry.change != Change::added;
  if (std::ranges::none_of(is_compared, [](const auto& entry) { return entry.second; })) return;
  for (const auto& [backend, compared] : is_compared) {
    if (!compared) parts.push_back(backend + " against the baseline, which lacks it");
  }
}

std::vector<std::string> left_out(const Report& report) {
  std::vector<std::string> parts;
  for (const Asked& item : report.asked) {
    if (item.excused) parts.push_back(item.name);
  }
  if (report.gate && report.gate->shard.count > 1) {
    parts.emplace_back("the other shards, and the run as a whole, which `attnparity report` judges");
  } else if (report.gate && overall_verdict(report) == Verdict::pass) {
    add_unwitnessed(report, parts);
    add_uncompared(*report.gate, parts);
  }
  if (is_of_a_sample(report)) parts.emplace_back("the rows outside the sample");
  add_unsupported(report, parts);
  if (!report.model) add_absent(report, parts);
  if (!report.gate && !(report.model && report.model->runs)) add_partial(report, parts);
  if (parts.size() > most_parts + 1) {
    const std::string rest = fmt::format("and {} more", parts.size() - most_parts);
    parts.resize(most_parts);
    parts.push_back(rest);
  }
  return parts;
}

}  // namespace

std::string coverage(const Report& report) {
  const std::string runs = report.model && report.model->runs ? report.model->runs->covers : "";
  const Group<Result> judged = those_of(
      report.results, [&](const Result& result) { return ran(result) && (runs.empty() || !is_of_a_run(result)); });
  std::string text = judged.empty() ? fmt::format("Judged: {}.", runs.empty() ? "nothing" : "no attention call")
                                    : fmt::format("Judged: {}, in {}.", tensors_of_backends(judged),
                                                  counted(count_calls(judged), report.gate ? "case" : "call"));
  if (!runs.empty()) text += ' ' + runs;
  const std::vector<std::string> parts = left_out(report);
  return parts.empty() ? text : fmt::format("{} Not judged: {}.", text, fmt::join(parts, "; "));
}

std::string tested_cases(const Report& report) {
  if (!report.gate) return "";
  const auto outs = results_of(report, Role::out);
  std::vector<std::string> counts;
  for (const auto& group : by_backend(outs)) {
    const auto count = [&](bool fitted, bool only_tested) {
      return std::ranges::count_if(
          group, [&](const Result* of) { return is_fitted(of->case_name) == fitted && (ran(*of) || !only_tested); });
    };
    const Index tested = count(false, true);
    if (tested == count(false, false)) continue;
    const Index fitted = count(true, true);
    const std::string share = fmt::format("{} of {}", with_commas(tested), counted(count(false, false), "case"));
    const std::string with_fitted =
        fmt::format("{} ({} of {} as they are, and {} fitted to it)", counted(tested + fitted, "case"),
                    with_commas(tested), with_commas(count(false, false)), with_commas(fitted));
    counts.push_back(counts.empty()
                         ? fmt::format("{} was tested on {}", group[0]->backend, fitted > 0 ? with_fitted : share)
                         : fmt::format("{} on {}", group[0]->backend, with_commas(tested + fitted)));
  }
  return counts.empty() ? "" : listed(counts) + '.';
}

std::string describe(const Asked& item) { return item.remedy.empty() ? item.reason : item.reason + ' ' + item.remedy; }

}  // namespace attnparity

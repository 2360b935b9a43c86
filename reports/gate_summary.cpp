#include "reports/gate_summary.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <tuple>

#include "framework/base/core/words.hpp"
#include "reports/summary.hpp"

namespace attnparity {
namespace {

constexpr std::size_t most_gate_reasons = 8;

/// What needs a look comes first.
constexpr std::array<std::pair<Change, const char*>, 10> change_phrases{
    {{Change::now_failing, "now failing"},
     {Change::less_accurate, "less accurate"},
     {Change::lost, "lost"},
     {Change::now_inconclusive, "now inconclusive"},
     {Change::mended, "mended"},
     {Change::more_accurate, "more accurate"},
     {Change::still_failing, "still failing"},
     {Change::as_accurate, "changed but as accurate"},
     {Change::bit_identical, "bit-identical"},
     {Change::added, "new"}}};

/// "repeatable in 40 of 42 cases (not in a and b)".
std::string share_that_holds(const Group<Consistency>& group, std::optional<bool> Consistency::* property,
                             std::string_view name) {
  Index tested = 0;
  std::vector<std::string> exceptions;
  for (const Consistency* item : group) {
    tested += (item->*property).has_value() ? 1 : 0;
    if (item->*property == false) exceptions.push_back(item->case_name);
  }
  if (tested == 0) return fmt::format("no case tested whether it is {}", name);
  return fmt::format("{} in {} of {}{}", name, with_commas(tested - std::ssize(exceptions)), counted(tested, "case"),
                     exceptions.empty() ? "" : fmt::format(" (not in {})", listed(exceptions)));
}

std::vector<BackendLine> common_lines(const GateRecord& gate) {
  std::vector<BackendLine> lines;
  lines.reserve(gate.common.size());
  for (const Common& common : gate.common) {
    lines.push_back({common.backend, fmt::format("{}: {}", counted(std::ssize(common.cases), "case"), common.text)});
  }
  return lines;
}

}  // namespace

const char* change_phrase(Change change) {
  return std::ranges::find(change_phrases, change, [](const auto& entry) { return entry.first; })->second;
}

Group<BaselineComparison> notable_changes(const GateRecord& gate) {
  Group<BaselineComparison> notable;
  for (const auto& [change, phrase] : change_phrases) {
    if (change == Change::as_accurate) break;
    Group<BaselineComparison> alike =
        those_of(gate.comparisons, [&, wanted = change](const auto& of) { return of.change == wanted; });
    std::ranges::stable_sort(alike, std::greater{}, [](const BaselineComparison* of) {
      const auto [less, more] = std::minmax(of->error, of->baseline_error);
      return less > 0 ? more / less : 0;
    });
    notable.insert(notable.end(), alike.begin(), alike.end());
  }
  return notable;
}

std::vector<BackendLine> baseline_lines(const GateRecord& gate) {
  std::vector<BackendLine> lines;
  for (const auto& group : by_backend(all_of(gate.comparisons))) {
    std::vector<std::string> parts;
    for (const auto& [change, phrase] : change_phrases) {
      const Index count = std::ranges::count(group, change, &BaselineComparison::change);
      if (count > 0) parts.push_back(fmt::format("{} {}", with_commas(count), phrase));
    }
    lines.push_back({group.front()->backend, fmt::format("{}.", fmt::join(parts, ", "))});
  }
  return lines;
}

std::vector<BackendLine> known_lines(const Report& report) {
  std::vector<BackendLine> lines;
  for (const auto& group : by_backend(those_of(report.results, &Result::is_known))) {
    const Index cases = count_cases(group);
    lines.push_back({group.front()->backend,
                     fmt::format("It fails {}{}.", origin_of(group.front()->case_name),
                                 cases > 1 ? fmt::format(" and {}", counted(cases - 1, "more case")) : "")});
  }
  return lines;
}

std::vector<BackendLine> consistency_lines(const GateRecord& gate) {
  std::vector<BackendLine> lines;
  for (const auto& group : by_backend(all_of(gate.consistency))) {
    lines.push_back({group.front()->backend,
                     fmt::format("{}; {}.", share_that_holds(group, &Consistency::repeatable, "repeatable"),
                                 share_that_holds(group, &Consistency::batch_invariant, "batch-invariant"))});
  }
  return lines;
}

std::vector<BackendLine> untested_lines(const Report& report) {
  std::vector<BackendLine> lines;
  for (const auto& group : by_backend(results_with(report, Verdict::unsupported))) {
    auto reasons = group_by(group, &Result::reason);
    std::ranges::stable_sort(reasons, std::greater{}, count_cases);
    const std::string& backend = group.front()->backend;
    for (std::size_t i = 0; i < std::min(reasons.size(), most_gate_reasons); ++i) {
      lines.push_back(
          {backend, fmt::format("{}: {}", counted(count_cases(reasons[i]), "case"), reasons[i].front()->reason)});
    }
    if (reasons.size() <= most_gate_reasons) continue;
    lines.push_back({backend, counted(reasons.size() - most_gate_reasons, "more reason") + ", in the JSON report"});
  }
  return lines;
}

std::vector<GateSection> summarise_gate(const Report& report) {
  if (!report.gate) return {};
  std::vector<GateSection> sections{
      {"What the failures share", common_lines(*report.gate)},
      {"Known failures", known_lines(report)},
      {"Results against " + (report.gate->against.empty() ? "the baseline" : report.gate->against),
       baseline_lines(*report.gate)},
      {"The same bits in a second call, and alone as in a batch", consistency_lines(*report.gate)},
      {"Not tested", untested_lines(report)}};
  std::erase_if(sections, [](const GateSection& section) { return section.lines.empty(); });
  return sections;
}

std::vector<Result> results_with_objections(const Report& report) {
  std::vector<Result> results = report.results;
  if (!report.gate) return results;
  std::map<std::tuple<std::string, std::string, TensorId>, std::size_t> positions;
  for (std::size_t i = 0; i < results.size(); ++i) {
    positions.emplace(std::tie(results[i].case_name, results[i].backend, results[i].tensor), i);
  }
  for (const Objection& objection : report.gate->objections) {
    const auto [position, is_new] =
        positions.emplace(std::tie(objection.case_name, objection.backend, objection.tensor), results.size());
    Result& result = is_new ? results.emplace_back() : results[position->second];
    result.case_name = objection.case_name;
    result.backend = objection.backend;
    result.tensor = objection.tensor;
    result.verdict = Verdict::fail;
    result.is_known = false;
    result.reason = objection.reason;
    result.replay = objection.replay;
    result.stats.worst = {};  // It is inside its budget, and explains nothing.
  }
  return results;
}

}  // namespace attnparity

#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "framework/record/outcome.hpp"
#include "framework/record/report.hpp"

// What every format for people says about a Report, before it is laid out.

namespace attnparity {

template <class T>
using Group = std::vector<const T*>;

/// The `items` of equal `key(item)`, with groups and members in their order of first appearance.
template <class T, class Key>
std::vector<Group<T>> group_by(const Group<T>& items, Key key) {
  std::vector<Group<T>> groups;
  std::map<decltype(key(*items.front())), std::size_t> positions;
  for (const T* item : items) {
    const auto [position, is_new] = positions.emplace(key(*item), groups.size());
    if (is_new) groups.emplace_back();
    groups[position->second].push_back(item);
  }
  return groups;
}

template <class T>
std::vector<Group<T>> by_backend(const Group<T>& items) {
  return group_by(items, [](const T& item) { return item.backend; });
}

template <class T, class Predicate>
Group<T> those_of(const std::vector<T>& items, Predicate keep) {
  Group<T> kept;
  for (const T& item : items) {
    if (keep(item)) kept.push_back(&item);
  }
  return kept;
}

template <class T>
Group<T> all_of(const std::vector<T>& items) {
  return those_of(items, [](const T& /*item*/) { return true; });
}

/// The larger of two errors; NaN is larger than any.
double worse(double a, double b);

Group<Result> results_with(const Report& report, Verdict verdict);
/// Each once, in order.
std::vector<std::string> backends_of(const Group<Result>& results);

/// The overall verdict in a plain sentence or two.
std::string headline(const Report& report);
/// "144 results: 140 passed, 4 failed, 0 inconclusive, 0 unsupported".
std::string verdict_counts(const Report& report);
/// "Worst element [0,3,412,17]: got 0.1182, expected 0.0871 +/- 0.0011".
std::string describe_worst(const WorstElement& worst);
/// "out[0,3,412,17] is 0.1182, expected 0.0871 +/- 0.0011".
std::string describe_element(const TensorId& tensor, const WorstElement& worst);
Index count_cases(const Group<Result>& results);

/// "window-edge out", or "stack layer 3 out".
std::string place_of(const Result& result);

/// "layer 3", with its module in a model, and then `after`, or nothing if the result's case has no other layer.
std::string layer_label(const Result& result, const Report& report, std::string_view after);
/// The same for many results, with one pass over the report.
std::function<std::string(const Result&, std::string_view after)> layer_labels(const Report& report);
/// A sentence each: the problem, the causes, the remarks and the worst element.
std::vector<std::string> evidence_of(const Result& result);
/// The result's own command, or else the whole run's; empty if there is neither, or if that one is long.
std::string replay_of(const Result& result, const Report& report);
/// Whether the whole run's command is given only once. It may name thousands of files, each of which has results.
bool has_long_replay(const Report& report);

/// One tensor of one backend, over all cases and layers. The errors are the largest among its judged results.
struct BackendSummary {
  const Result* first = nullptr;
  Index ran = 0;  ///< All but the unsupported.
  Index judged = 0;
  Index passed = 0;
  Index failed = 0;
  double max_abs = 0;
  double rel_l2 = 0;
  double max_row_ulp = 0;
  double budget_used = 0;
};

/// Those with a failure come first.
std::vector<BackendSummary> summarise_backends(const Report& report);

/// "56/56", of those that ran, or "not run".
std::string passed_figure(const BackendSummary& summary);

/// How to read the figures of a budget.
inline constexpr const char* budget_legend =
    "A budget is what rounding can explain: above 1 fails, and correct kernels often come near 1.";

/// "-" for any tensor but the output: an LSE, or a whole row of a gradient, can cancel to 0, where ULPs say nothing.
std::string row_ulp_figure(const BackendSummary& summary);

/// Those whose forms disagree come first.
Group<CaseAudit> audits_by_urgency(const Report& report);

}  // namespace attnparity

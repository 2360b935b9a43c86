#include "framework/runs/compare/runs_record.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "framework/base/core/words.hpp"
#include "framework/record/outcome.hpp"

namespace attnparity::inline runs {
namespace {

/// A call that fails is a difference too, unless the functions differ no later.
void settle_first_difference(Report& report) {
  ModelRecord& model = report.model.value();
  RunsRecord& runs = model.runs.value();
  const auto failure = std::ranges::find_if(report.results, [](const Result& result) {
    return result.verdict == Verdict::fail && !is_of_a_run(result) && !is_of_gradients(result);
  });
  if (failure == report.results.end()) return;
  if (runs.first_difference && runs.first_difference->layer && *runs.first_difference->layer <= failure->layer) {
    if (*runs.first_difference->layer < failure->layer || runs.first_difference->tensor != "out") return;
  }
  const bool misreads = std::ranges::any_of(model.implementations, [&](const ImplementationRecord& record) {
    return record.mask_misreading && record.mask_misreading->layer == failure->layer;
  });
  if (runs.first_difference && runs.first_difference->layer != failure->layer) runs.difference.clear();
  runs.first_difference = {failure->layer, misreads ? "mask" : "out"};
}

std::string covered(const RunComparison& comparison) {
  std::vector<std::string> promoted;
  std::vector<std::string> others;
  for (const RunSide* side : comparison.sides()) (side->promoted ? promoted : others).push_back(side->name);
  std::vector<std::string> sentences;
  if (!promoted.empty())
    sentences.push_back(fmt::format("Also what {} return{}, as run and as run again in fp64.", listed(promoted),
                                    promoted.size() > 1 ? "" : "s"));
  if (!others.empty() && !promoted.empty())
    sentences.push_back(
        fmt::format("{} could not be promoted, so a fault below {:g} times the rounding of a real run does not show.",
                    listed(others), far_above));
  if (!others.empty() && promoted.empty())
    sentences.push_back(fmt::format(
        "No run could be promoted, so the noise band alone decides: a fault below {:g} times it does not show.",
        far_above));
  return fmt::to_string(fmt::join(sentences, " "));
}

}  // namespace

void complete_runs_record(const RunComparison& comparison, Report& report) {
  settle_first_difference(report);
  RunsRecord& runs = report.model.value().runs.value();
  if (runs.covers.empty()) runs.covers = covered(comparison);
}

}  // namespace attnparity::inline runs

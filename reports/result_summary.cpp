#include "reports/result_summary.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <set>
#include <span>

#include "framework/base/core/words.hpp"
#include "reports/text.hpp"

namespace attnparity {
namespace {

void add_axis(std::vector<std::string>& axes, const Ranges& ranges, const char* one, const char* several) {
  if (ranges.empty()) return;
  std::vector<std::string> runs;
  for (const auto& [first, last] : ranges) {
    runs.push_back(first == last ? std::to_string(first) : fmt::format("{}-{}", first, last));
  }
  axes.push_back(fmt::format("{} {}", ranges.front()[0] == ranges.back()[1] ? one : several, listed(runs)));
}

}  // namespace

std::vector<std::string> refusal_sentences(const Report& report) {
  std::vector<std::string> sentences;
  for (const Group<Result>& group : by_backend(results_with(report, Verdict::unsupported))) {
    const auto reasons = group_by(group, &Result::reason);
    sentences.push_back(fmt::format("{} ({}{}): {}", group.front()->backend, counted(std::ssize(group), "result"),
                                    reasons.size() > 1 ? ", the first" : "", group.front()->reason));
  }
  return sentences;
}

std::vector<std::string> remarks_of_passes(const Report& report) {
  std::vector<std::string> remarks;
  std::set<std::string> seen;
  for (const Result* result : results_with(report, Verdict::pass)) {
    for (const Remark& remark : result->remarks) {
      if (seen.insert(remark.text).second) remarks.push_back(remark.text);
    }
  }
  return remarks;
}

std::string describe_further(const Group<Result>& failures, const Report& report) {
  const auto label_of = layer_labels(report);
  std::vector<std::string> others;
  for (const Result* other : std::span(failures).subspan(1)) {
    const std::string place = other->case_name == failures.front()->case_name ? "" : other->case_name + " ";
    others.push_back(place + label_of(*other, " ") + other->tensor.name());
  }
  return others.empty() ? "" : fmt::format("It also fails at {}.", listed(others));
}

std::string describe_where(const Where& where) {
  std::vector<std::string> axes;
  add_axis(axes, where.batches, "batch", "batches");
  add_axis(axes, where.heads, "head", "heads");
  add_axis(axes, where.rows, "row", "rows");
  add_axis(axes, where.keys, "key", "keys");
  add_axis(axes, where.channels, "channel", "channels");
  return fmt::format("{}", fmt::join(axes, "; "));
}

std::string describe_disagreement(const MaskComparison& comparison) {
  if (comparison.only_in_a + comparison.only_in_b == 0) return "";
  std::vector<std::string> places;
  places.reserve(comparison.first_disagreements.size());
  for (const auto& place : comparison.first_disagreements) places.push_back(fmt::format("({})", fmt::join(place, ",")));
  return fmt::format("Of {}, {} visible only in the {} and {} only in the {}.{}", counted(comparison.pairs, "pair"),
                     with_commas(comparison.only_in_a), comparison.a, with_commas(comparison.only_in_b), comparison.b,
                     places.empty() ? "" : fmt::format(" (b,h,q_idx,kv_idx): {}.", listed(places)));
}

CurveOutcome outcome_of(const Curve& curve, const Amplification& stack) {
  if (stack.is_between_runs || std::isnan(curve.logits_rel_l2)) return {};
  const bool has_loss = !std::isnan(stack.reference_loss) && !std::isnan(curve.loss);
  return {short_number(curve.logits_rel_l2), has_loss ? short_number(std::abs(curve.loss - stack.reference_loss)) : ""};
}

}  // namespace attnparity

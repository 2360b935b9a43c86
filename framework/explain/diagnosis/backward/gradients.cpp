#include "framework/explain/diagnosis/backward/gradients.hpp"

#include <fmt/format.h>

#include <ranges>
#include <utility>

#include "framework/base/core/words.hpp"
#include "framework/explain/diagnosis/backward/residuals.hpp"
#include "framework/explain/diagnosis/backward/variants.hpp"
#include "framework/explain/diagnosis/location.hpp"

namespace attnparity::inline explain {
namespace {

/// A bug must take the error from twice its limit to within it: nearer the noise, many small changes would.
constexpr double clear_share = 2;
// These three bound the cost, and confirm nothing. A replay visits every pair of its heads, and the check only the
// visible pairs, of all heads.
constexpr Index suspects_of_each_kind = 4;
constexpr Index most_replays = 6;
constexpr Index replayed_pairs_per_visible = 16;

Cause cause_of(const BackwardVariant& variant) {
  return {std::string(variant.id),
          fmt::format("The backward pass {}. With that one change, the rest is rounding noise.", variant.deed)};
}

/// Tries variants on one KV head and its query heads: each on a few rows of dQ, and then on all three gradients.
class BackwardSearch {
 public:
  BackwardSearch(const Failure& failure, const std::vector<GradientResiduals>& gradients, Index group)
      : failure_(failure), gradients_(gradients), group_(group), replay_(failure), clues_{failure, replay_} {
    for (const GradientResiduals& gradient : gradients) {
      if (gradient.which == Gradient::dq) choose_suspects(gradient);
      if (!gradient.failed()) continue;
      clues_.gains.at(static_cast<std::size_t>(gradient.which)) = gradient.gain(group);
    }
  }

  /// A replayed rounding needs no clear error: any other pattern of roundings adds to the error's energy, and takes
  /// z^2 times its mean square from it only with the false-alarm rate.
  std::optional<Cause> rounding() {
    const auto energy = [&](const BackwardVariant& variant) { return on_suspects(variant).energy; };
    const DType type = failure_.problem().dtype();
    const auto best = std::ranges::min(rounding_variants(is_16_bit_float(type) ? type : DType::bf16), {}, energy);
    if (!(energy(best) < energy({})) || affordable_replays() < 2) return std::nullopt;
    const Leftover left = on_group(best);
    if (left.element > 1) return std::nullopt;
    double rival = 0;
    for (const GradientResiduals& gradient : gradients_) rival += gradient.of_group(group_).energy;
    rival = std::min(rival, on_group({}).energy);
    const double margin = std::pow(Limits(failure_.options.alpha, 1).z(), 2) / left.elements;
    return left.energy < rival * (1 - margin) ? std::optional(cause_of(best)) : std::nullopt;
  }

  std::vector<Cause> bugs() {
    std::vector<Cause> found;
    Index replays = affordable_replays();
    for (const BackwardVariant& variant : bug_variants(clues_)) {
      if (names(found, variant.id)) continue;
      if (!clues_.dq_passed && on_suspects(variant).share(failure_.options.alpha) > 1) continue;
      if (replays-- == 0) break;
      if (on_group(variant).element <= 1) found.push_back(cause_of(variant));
    }
    return found;
  }

 private:
  /// The worst rows, and as many that are spread evenly.
  void choose_suspects(const GradientResiduals& dq) {
    clues_.dq_passed = !dq.failed();
    const std::vector<double> shares = dq.row_shares(failure_.options.alpha);
    std::vector<Index> rows(dq.group_rows);
    std::iota(rows.begin(), rows.end(), group_ * dq.group_rows);
    std::erase_if(rows, [&](Index row) { return dq.budgets.expectation->rows[row].left_out; });
    std::ranges::stable_sort(rows, std::greater{}, [&](Index row) { return shares[row]; });
    const Index stride = std::max<Index>(std::ssize(rows) / suspects_of_each_kind - 1, 1);
    for (Index rank = 0; rank < std::ssize(rows); rank += rank + 1 < suspects_of_each_kind ? 1 : stride) {
      clues_.suspects.push_back(RowId::of(rows[rank], failure_.shape()));
    }
  }

  Index affordable_replays() const {
    const Shape& shape = failure_.shape();
    const Index pairs = shape.q_heads / shape.kv_heads * shape.q_len * shape.kv_len;
    return std::min(most_replays, replayed_pairs_per_visible * failure_.visible_pairs() / pairs);
  }

  Leftover on_suspects(const BackwardVariant& variant) {
    Leftover left;
    for (const RowId& at : clues_.suspects) {
      const Index row = (at.b * failure_.shape().q_heads + at.h) * failure_.shape().q_len + at.i;
      const PredictedRows dq = replay_.dq(replay_.run(at, variant));
      left += gradients_.front().of_row(row, dq.values, dq.variance[0]);
    }
    return left;
  }

  /// Its `element` is the worst share of any one gradient, in either test.
  Leftover on_group(const BackwardVariant& variant) {
    const Index heads = failure_.shape().kv_heads;
    const std::array<PredictedRows, 3> predicted = replay_.group(group_ / heads, group_ % heads, variant);
    Leftover left;
    for (const GradientResiduals& gradient : gradients_) {
      const Leftover own = gradient.of_group(group_, &predicted[static_cast<std::size_t>(gradient.which)]);
      left += {own.share(failure_.options.alpha), own.energy, own.elements};
    }
    return left;
  }

  const Failure& failure_;
  const std::vector<GradientResiduals>& gradients_;  ///< In the order of Gradient.
  Index group_;                                      ///< b * Hkv + the KV head.
  BackwardReplay replay_;
  BackwardClues clues_;
};

void set_where(const Failure& failure, const std::array<Budgets, 3>& budgets, std::vector<Result>& results) {
  for (const auto& [which, role, tensor, input] : gradient_tensors) {
    const auto result = std::ranges::find(results, role, &Result::tensor);
    const std::optional<Tensor>& got = failure.outputs.gradients.*tensor;
    if (!got || result == results.end() || result->verdict != Verdict::fail) continue;
    const Budgets& own = budgets[static_cast<std::size_t>(which)];
    const Evidence evidence =
        gradient_evidence(*got, own.expectation->centre, own, failure.problem().dtype(), failure.options.alpha);
    locate(*result, evidence, symptoms_of(evidence));
    if (role != Role::dq) result->where.keys = std::exchange(result->where.rows, {});
  }
}

std::vector<GradientResiduals> judged_gradients(const Failure& failure, const std::array<Budgets, 3>& budgets,
                                                std::vector<Result>& results) {
  std::vector<GradientResiduals> gradients;
  for (const auto& [which, role, tensor, input] : gradient_tensors) {
    const auto result = std::ranges::find(results, role, &Result::tensor);
    const std::optional<Tensor>& got = failure.outputs.gradients.*tensor;
    if (!got || result == results.end()) continue;
    gradients.push_back({which, *result, *got, (failure.oracle.exact_gradients().*tensor).value(),
                         budgets[static_cast<std::size_t>(which)], coarser(got->dtype(), failure.problem().dtype()),
                         failure.spec().z, got->size(1) / failure.shape().kv_heads * got->size(2)});
  }
  return gradients;
}

/// The gradients of a sequence with no query or no key are 0, and a kernel that skips the sequence leaves them out.
std::optional<Cause> unwritten_gradients(const Failure& failure, const std::vector<GradientResiduals>& gradients) {
  const Shape& shape = failure.shape();
  const auto is_empty = [&](Index b) { return shape.queries(b) == 0 || shape.keys(b) == 0; };
  Outputs mended = failure.outputs;
  mended.gradients.parameters.clear();
  std::vector<std::string> places;
  for (const GradientResiduals& gradient : gradients) {
    std::vector<std::string> sequences;
    std::optional<Tensor>& tensor = mended.gradients.*gradient_tensors[static_cast<std::size_t>(gradient.which)].tensor;
    for (Index b = 0; b < shape.batch && gradient.failed(); ++b) {
      const auto is_wrong = [&](Index head) { return gradient.of_group(b * shape.kv_heads + head).element > 1; };
      if (!is_empty(b) || std::ranges::none_of(std::views::iota(Index{0}, shape.kv_heads), is_wrong)) continue;
      if (sequences.empty()) tensor = gradient.got.clone();
      const Tensor own = tensor->sliced(0, b, b + 1);
      own.assign(Tensor::zeros(own.dtype(), own.shape()));
      sequences.push_back(std::to_string(b));
    }
    if (sequences.empty()) continue;
    places.push_back(
        fmt::format("{} of sequence{} {}", gradient.result.tensor, sequences.size() > 1 ? "s" : "", listed(sequences)));
  }
  if (places.empty()) return std::nullopt;
  for (const Result& result : judge_outputs(failure.oracle, failure.profile, mended, failure.options)) {
    if (result.tensor.is_gradient() && result.verdict == Verdict::fail) return std::nullopt;
  }
  return cause_of({"unwritten-output", "does not write 0 for a sequence with no query or no key: " + listed(places)});
}

std::vector<Cause> explain(const Failure& failure, const std::vector<GradientResiduals>& gradients) {
  if (const auto unwritten = unwritten_gradients(failure, gradients)) return {*unwritten};
  std::vector<double> shares(failure.shape().batch * failure.shape().kv_heads);
  for (const GradientResiduals& gradient : gradients) {
    for (Index group = 0; group < std::ssize(shares) && gradient.failed(); ++group) {
      shares[group] = std::max(shares[group], gradient.of_group(group).share(failure.options.alpha));
    }
  }
  const auto worst = std::ranges::max_element(shares);
  const Index b = (worst - shares.begin()) / failure.shape().kv_heads;
  if (failure.shape().queries(b) == 0 || failure.shape().keys(b) == 0) return {};
  BackwardSearch search(failure, gradients, worst - shares.begin());
  if (const std::optional<Cause> rounding = search.rounding()) return {*rounding};
  return *worst > clear_share ? search.bugs() : std::vector<Cause>{};
}

std::string describe_place(const GradientResiduals& gradient, double alpha) {
  const Symptoms symptoms{gradient.row_shares(alpha), {}};
  const std::vector<Index> rows = symptoms.wrong_rows();
  if (rows.empty()) return "No one row is out of its budget: it is spread over many.";
  const Tensor& got = gradient.got;
  return fmt::format("It lies in {} of {} of {}: {}.", with_commas(std::ssize(rows)),
                     counted(real_rows(*gradient.budgets.expectation), "row"), gradient.result.tensor,
                     describe_rows(rows, {.batch = got.size(0), .q_heads = got.size(1), .q_len = got.size(2)}));
}

}  // namespace

void diagnose_gradients(const Failure& failure, std::vector<Result>& results) {
  const bool out_failed = results[0].tensor == Role::out && results[0].verdict == Verdict::fail;
  bool any = false;
  for (Result& result : results) {
    if (result.verdict != Verdict::fail || !result.tensor.is_gradient() || result.tensor.role() == Role::parameter)
      continue;
    any = any || find_tensor(failure.outputs, result.tensor) != nullptr;
    if (!out_failed) continue;
    result.remarks.push_back(
        {RemarkTag::output_first, "The output fails too, and the gradients depend on it: mend that first."});
  }
  if (!any) return;
  const std::array<Budgets, 3> budgets = failure.oracle.gradient_budgets(failure.spec(), failure.outputs.out);
  set_where(failure, budgets, results);
  if (out_failed) return;

  const std::vector<GradientResiduals> gradients = judged_gradients(failure, budgets, results);
  const std::vector<Cause> causes = explain(failure, gradients);
  for (const GradientResiduals& gradient : gradients) {
    if (!gradient.failed()) continue;
    gradient.result.causes = causes;
    if (causes.empty()) remark_unexplained(gradient.result, describe_place(gradient, failure.options.alpha));
  }
}

}  // namespace attnparity::inline explain

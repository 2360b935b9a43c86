#include <fmt/format.h>

#include <bit>

#include "framework/base/core/words.hpp"
#include "framework/base/tensor/values.hpp"
#include "framework/explain/probes/probes.hpp"
#include "framework/explain/serving_features.hpp"

namespace attnparity::inline explain {
namespace {

/// A probe on which diagnosis is run.
struct Variation {
  std::string change;  ///< Follows "with".
  Problem problem;
  /// What it may name by itself, at which stage. Plain inputs make unlike faults look alike, so each names only the
  /// faults that it was made to show.
  std::vector<std::string_view> reveals = {};
  std::optional<Stage> stage = {};
};

/// The last `count` keys go, and as many rows if there are enough: a causal mask then stays causal.
Problem without_last_keys(const Problem& problem, Index count) {
  Cut cut = Cut::whole(problem.shape());
  if (cut.rows.size() > count) {
    cut.keys.end -= count;
    cut.rows.end -= count;
  } else {
    cut.keys.begin += count;
  }
  return cut_problem(problem, cut);
}

Tensor with_offset(const Tensor& view, double offset) {
  return stored_like(view, with_each_value(view, view.dtype(), [=](double x) { return x + offset; }));
}

Problem with_reversed_masks(const Problem& problem) {
  const auto visible = [mask = problem.mask()](Index b, Index h, Index q_idx, Index kv_idx) {
    return mask.visible(mask.shape().batch - 1 - b, mask.shape().heads - 1 - h, q_idx, kv_idx);
  };
  return with_mask(problem, Mask::from_callable(problem.mask().shape(), visible));
}

// Beside unit-normal inputs, the offsets make scores 16 times larger, and sums of V stop cancelling. Any others that
// do so would serve: they decide nothing, as the diagnosis of each probe must leave only noise.
std::vector<Variation> variations(const Problem& call, const TensorId& tensor) {
  const Problem problem = call.without_dout();
  if (tensor == Role::lse) return {{"Q = 0", with_equal_scores(problem), {"lse-base"}}};
  std::vector<Variation> all{
      {"Q = 0",
       with_equal_scores(problem),
       {"causal-alignment", "mask-ignored", "mask-misindexed", "mask-polarity", "mask-off-by-one", "tail-keys-dropped"},
       Stage::mask},
      {"16 added to K",
       problem.with_inputs(call.q(), with_offset(call.k(), 16), call.v()),
       {"low-precision-scores"},
       Stage::scores},
      {"4 added to V", with_values(problem, with_offset(call.v(), 4)), {"low-precision-accumulator", "truncation"}}};
  if (!problem.shape().lengths && (problem.mask().distinct_batches() > 1 || problem.mask().distinct_heads() > 1)) {
    all.push_back({"the masks of the batch and the heads in reverse order", with_reversed_masks(problem)});
  }
  if (problem.shape().kv_len > 4) all.push_back({"3 keys fewer", without_last_keys(problem, 3)});
  for (const ServingFeature& feature : serving_features()) {
    if (const auto plainer = feature.taken_from(problem))
      all.push_back({fmt::format("the same values, but without {},", feature.noun), *plainer});
  }
  return all;
}

/// Removes the causes that `fits` refuses, unless it refuses them all, and says so.
template <class Fits>
void rule_out(Separation& separation, std::string_view evidence, Fits fits) {
  std::vector<Cause> kept;
  std::vector<std::string> refused;
  for (const Cause& cause : separation.causes) fits(cause.id) ? kept.push_back(cause) : refused.push_back(cause.id);
  if (kept.empty() || refused.empty()) return;
  separation.causes = std::move(kept);
  separation.text += fmt::format("{}These outputs also fit {}, but {}.", separation.text.empty() ? "" : " ",
                                 listed(refused), evidence);
}

/// Admitted padding and an extra sink are one function at any one length. But only the padding goes away.
void separate_padding(Subject& subject, const Problem& problem, const TensorId& tensor, Separation& separation) {
  if (!names(separation.causes, "tail-keys-admitted") || !names(separation.causes, "sink-count")) return;
  const Index keys = problem.shape().kv_len;
  const auto filling = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(keys)));
  if (!subject.passes(without_last_keys(problem, keys - filling), tensor)) return;
  rule_out(separation, fmt::format("it passes with {}, which fill their tiles", counted(filling, "key")),
           [](const std::string& id) { return id != "sink-count"; });
}

/// Softmax ignores a constant added to a row's scores, and a finite stand-in for -inf does not. Equal scores round
/// alike, so a loss of precision cannot fail on them.
std::optional<Cause> finite_mask_value(Subject& subject, const Observation& call) {
  const Problem problem = call.problem().without_dout();
  const Tensor& lse = *call.oracle->exact().lse;
  const auto [b, h, i] = call.worst_row();
  const double level = lse.at({b, h, i});
  if (!(level < 0) || level == -infinity || problem.terms().bias || problem.terms().sinks) return std::nullopt;
  const Problem flat = with_equal_scores(problem);
  // Q and K share the product, to stay within fp16's range.
  const double root = std::sqrt(std::abs(level / problem.scale()) / static_cast<double>(problem.shape().head_dim));
  const auto low = subject.observe(
      flat.with_inputs(filled(flat.q(), std::copysign(root, -problem.scale())), filled(flat.k(), root), flat.v()));
  if (!low || !low->fails() || !subject.passes(flat)) return std::nullopt;
  std::vector<double> lifts = lse.values();
  for (double& x : lifts) x = x < 0 && x > -infinity ? -x : 0;
  ScoreTerms lifted = problem.terms();
  lifted.bias = Tensor::from_values(DType::fp32, lse.shape(), lifts).unsqueezed(3);
  if (!subject.passes(with_terms(problem, lifted))) return std::nullopt;
  return Cause{"finite-mask-value",
               fmt::format("A finite number stands in for -inf: equal scores pass at 0 and fail at {:.4g}, and the "
                           "call passes once a constant lifts each row's scores to about 0.",
                           level)};
}

}  // namespace

Separation separate_causes(Subject& subject, const Observation& call, const TensorId& tensor,
                           std::vector<Cause> rivals) {
  Separation separation{std::move(rivals)};
  separate_padding(subject, call.problem(), tensor, separation);
  for (const Variation& variation : variations(call.problem(), tensor)) {
    if (separation.causes.size() < 2) break;
    const std::vector<Cause> causes = subject.causes(subject.observe(variation.problem), tensor);
    rule_out(separation, fmt::format("those of a probe with {} do not", variation.change),
             [&](const std::string& id) { return names(causes, id); });
  }
  return separation;
}

std::vector<Cause> find_causes(Subject& subject, const Observation& call, const TensorId& tensor,
                               std::optional<Stage> stage) {
  if (scales_values(call.problem())) return {};
  if (const auto cause = tensor == Role::out ? finite_mask_value(subject, call) : std::nullopt) return {*cause};
  for (const Variation& variation : variations(call.problem(), tensor)) {
    if (variation.reveals.empty() || (variation.stage && variation.stage != stage)) continue;
    std::vector<Cause> causes = subject.causes(subject.observe(variation.problem), tensor);
    std::erase_if(causes, [&](const Cause& cause) { return std::ranges::count(variation.reveals, cause.id) == 0; });
    for (Cause& cause : causes) cause.text = fmt::format("Found by a probe with {}: {}", variation.change, cause.text);
    if (!causes.empty()) return causes;
  }
  return {};
}

}  // namespace attnparity::inline explain

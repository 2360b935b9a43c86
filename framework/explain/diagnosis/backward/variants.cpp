#include "framework/explain/diagnosis/backward/variants.hpp"

#include <algorithm>
#include <memory>
#include <numbers>
#include <numeric>

#include "framework/base/core/words.hpp"
#include "framework/explain/diagnosis/hypotheses/band.hpp"
#include "framework/explain/diagnosis/hypotheses/factors.hpp"
#include "framework/explain/diagnosis/misfit.hpp"

namespace attnparity::inline explain {
namespace {

void hide_from(RowCall& call, Index key) {
  std::fill(call.visible.begin() + std::clamp<Index>(key, 0, call.key_count()), call.visible.end(), 0);
}

void add_masks(const Mask& mask, BackwardVariants& variants) {
  const auto add = [&](const std::string& deed, const std::function<void(RowCall&)>& edit) {
    variants.push_back(
        {"backward-mask", deed + ", unlike the forward pass", [=](BackwardRow& row) { edit(row.call); }});
  };
  const auto bands = std::make_shared<HeadBands>(mask);
  const auto shift = [bands](EdgeShift by) {
    return [=](RowCall& call) { move_bounds(call, bands->of(call.at), by, Fences::hold); };
  };
  const auto align = [=](std::optional<Index> other) {  // The row's own bottom-right diagonal, or another.
    return [=](RowCall& call) {
      const Index diagonal = other.value_or(call.diagonal - call.at.i);
      const Index by = diagonal - bands->of(call.at).upper;
      shift({by, by})(call);
      hide_from(call, call.at.i + diagonal + 1);
    };
  };
  const Index keys = mask.shape().kv_len;
  add("lets every query see every key", [](RowCall& call) { std::ranges::fill(call.visible, 1); });
  add("shows a query one key past its diagonal", shift({.upper = 1}));
  add("hides the key on a query's diagonal", shift({.upper = -1}));
  add("has a window that is one key longer", shift({.lower = -1}));
  add("has a window that is one key shorter", shift({.lower = 1}));
  add("is causal, aligned top-left", align(0));
  add("is causal, aligned bottom-right", align({}));
  if (mask.shape().lengths)
    add("has the diagonal of the longest lengths in every sequence", align(keys - mask.shape().q_len));
  add("ignores where a window or document begins",
      [](RowCall& call) { std::fill_n(call.visible.begin(), span_of(call.visible).first, 1); });
  add("ignores where a query's keys end",
      [](RowCall& call) { std::fill(call.visible.begin() + span_of(call.visible).last + 1, call.visible.end(), 1); });
  add("uses the mask of batch 0", [mask](RowCall& call) { call.visible = mask_row(mask, {0, call.at.h, call.at.i}); });
  add("uses the mask of head 0", [mask](RowCall& call) { call.visible = mask_row(mask, {call.at.b, 0, call.at.i}); });
  if (mask.shape().q_len == keys) {
    add("reads the mask transposed", [mask, keys](RowCall& call) {
      for (Index j = 0; j < keys; ++j) call.visible[j] = mask.visible(call.at.b, call.at.h, j, call.at.i) ? 1 : 0;
    });
  }
  for (const Index tile : {16, 32, 64, 128}) {
    const Index end = keys / tile * tile;
    if (!mask.shape().lengths && (end == keys || end == 0)) continue;
    add(mask.shape().lengths ? fmt::format("loses each sequence's last, partial tile of {} keys", tile)
                             : fmt::format("loses the keys from {} on, a partial tile", end),
        [tile](RowCall& call) { hide_from(call, call.used_keys / tile * tile); });
  }
}

/// The backend's dQ less the prediction, along some rows.
std::vector<double> dq_errors(const BackwardClues& clues, std::span<const RowId> rows, const BackwardVariant& variant) {
  std::vector<double> errors;
  for (const RowId& at : rows) {
    for (Index c = 0; const double x : clues.replay.dq(clues.replay.run(at, variant)).values) {
      errors.push_back(clues.failure.outputs.gradients.dq.value().at({at.b, at.h, at.i, c++}) - x);
    }
  }
  return errors;
}

/// The least-squares step of a parameter, in units of the step that took the errors from `before` to `after`.
double fitted_step(std::span<const double> before, std::vector<double> after) {
  std::ranges::transform(before, after, after.begin(), std::minus());
  const double step = std::transform_reduce(before.begin(), before.end(), after.begin(), 0.0) / sum_of_squares(after);
  return std::isfinite(step) ? step : 0;
}

/// A row of dQ is linear in its delta. Whatever delta it was given, its other channels and dK must then agree. A
/// change that rounding the terms and their sum to 16 bits could make is no sign of a stale one.
void add_fitted_delta(const BackwardClues& clues, BackwardVariants& variants) {
  const auto change = [&clues](const RowId& at) {
    const BackwardVariant one_more{.edit = [](BackwardRow& row) { row.delta += 1; }};
    return fitted_step(dq_errors(clues, {&at, 1}, {}), dq_errors(clues, {&at, 1}, one_more));
  };
  const auto is_rounding = [&](const RowId& at) {
    const BackwardRow row = clues.replay.run(at, {});
    const double epsilon = (clues.failure.problem().dtype() == DType::fp16 ? fp16_format : bf16_format).epsilon;
    return std::abs(change(at)) <= epsilon * std::sqrt(sum_of_squares(row.dout) * sum_of_squares(row.call.got));
  };
  // The fit takes up one channel's share of any error: an eighth at most.
  if (clues.failure.shape().head_dim < 8 || std::ranges::all_of(clues.suspects, is_rounding)) return;
  variants.push_back({"backward-delta",
                      "subtracts another number from dP than the row's delta = rowsum(dO x O): one that is stale, "
                      "partial or another row's",
                      [change](BackwardRow& row) { row.delta += change(row.call.at); }});
}

/// Gauss-Newton on the scale's logarithm, from the best of the usual mistakes. It doubles its digits at each step, so
/// eight are ample; they are bounded since P grows exponentially with the scale.
BackwardVariant fitted_scale(const BackwardClues& clues) {
  const double asked = clues.failure.problem().scale();
  const auto with = [asked](double scale) {
    return BackwardVariant{"wrong-scale",
                           fmt::format("uses a scale of {:.4g}, and the forward pass {:.4g}", scale, asked),
                           [scale](BackwardRow& row) { row.call.scale = scale; }};
  };
  const auto errors_at = [&](double scale) { return dq_errors(clues, clues.suspects, with(scale)); };
  double scale = std::ranges::min({asked, default_scale(clues.failure.shape().head_dim), 1.0, asked * asked}, {},
                                  [&](double start) { return sum_of_squares(errors_at(start)); });
  for (int iteration = 0; iteration < 8; ++iteration) {
    const double step = fitted_step(errors_at(scale), errors_at(scale * std::exp(fp32_roundoff)));
    scale *= std::exp(std::clamp(step * fp32_roundoff, -0.5, 0.5));
    if (std::abs(step) < 1) break;
  }
  return with(scale);
}

void add_score_terms(const ScoreTerms& terms, BackwardVariants& variants) {
  const auto add = [&](bool is_used, std::string_view id, const char* deed, void (*edit)(BackwardRow&)) {
    if (is_used) variants.push_back({id, deed, edit});
  };
  add(terms.softcap.has_value(), "softcap", "leaves the softcap's derivative, 1 - tanh^2, out of dS",
      [](BackwardRow& row) { row.cap_slope = false; });
  add(terms.softcap.has_value(), "softcap", "rebuilds P without the softcap",
      [](BackwardRow& row) { row.call.cap = 0; });
  add(terms.bias.has_value(), "bias", "rebuilds P without the bias",
      [](BackwardRow& row) { std::ranges::fill(row.call.bias, 0); });
  add(terms.alibi_slopes.has_value(), "bias", "rebuilds P without ALiBi", [](BackwardRow& row) { row.call.slope = 0; });
  add(static_cast<bool>(terms.score_mod), "score-mod", "leaves the score_mod's derivative out of dS",
      [](BackwardRow& row) { row.later_slope = false; });
  add(static_cast<bool>(terms.score_mod), "score-mod", "rebuilds P without the score_mod",
      [](BackwardRow& row) { row.call.later_effect = 0; });
}

void add_lost_heads(Index group_size, BackwardVariants& variants) {
  for (const Index place : {group_size - 1, Index{0}}) {
    for (const bool alone : {true, false}) {
      variants.push_back({"gqa-mapping",
                          fmt::format("gives dK and dV {} the {} query head of their group",
                                      alone ? "only the part of" : "nothing from", place == 0 ? "first" : "last"),
                          [=](BackwardRow& row) {
                            if ((row.call.at.h % group_size == place) != alone) row.factors = {1, 0, 0};
                          }});
    }
  }
}

/// dV is linear in the factor, so its gain tells which to try there. A kernel that takes delta from dP, as autograd
/// does, has the factor in that too.
void add_dropout_factors(const Dropout& dropout, const BackwardClues& clues, BackwardVariants& variants) {
  const double right = dropout.factor();
  const std::optional<double> dv = clues.gains[2];
  const std::string_view where = !dv ? "dP" : clues.dq_passed ? "dV" : "dP and dV";
  const auto add = [&](const std::string& deed, double factor, bool drops) {
    for (const bool in_delta : {false, true}) {
      if (in_delta && clues.dq_passed) continue;
      const auto edit = [=, in_dp = !clues.dq_passed](BackwardRow& row) {
        row.kept_factors = {in_dp ? factor : right, dv ? factor : right};
        if (!drops) row.call.kept.assign(row.call.kept.size(), 1);
        if (in_delta && drops) row.delta *= factor / right;
        if (!in_delta || drops) return;
        row.call.kept_factor = factor;
        const Prediction undropped(row.call);
        row.delta = std::transform_reduce(row.dout.begin(), row.dout.end(), undropped.out.begin(), 0.0);
      };
      variants.push_back({"dropout-scale", deed, edit});
    }
  };
  std::vector<NamedFactor> factors = wrong_dropout_factors(dropout);
  if (dv && std::isnormal(*dv)) {
    factors = {std::ranges::min(factors, {}, [&](const NamedFactor& of) { return std::abs(of.value - *dv * right); }),
               {*dv * right, fmt::format("{:.4g}", *dv * right)}};
  }
  for (const auto& [factor, name] : factors)
    add(fmt::format("multiplies the weights that dropout keeps by {}, not by 1 / (1 - p) = {:.4g}, in {}", name, right,
                    where),
        factor, true);
  if (!dv || clues.dq_passed) return;
  add("ignores dropout", 1, false);
  add("ignores dropout's mask, and keeps its factor", right, false);
}

BackwardVariant gain_variant(std::optional<double> dq, std::optional<double> dk, double scale) {
  std::vector<std::string> parts;
  if (dq) parts.push_back(fmt::format("dQ by {:.4g}", *dq));
  if (dk) parts.push_back(fmt::format("dK by {:.4g}", *dk));
  return {"wrong-scale", fmt::format("multiplies {} (1 / scale is {:.4g})", listed(parts), 1 / scale),
          [factors = std::array{dq.value_or(1), dk.value_or(1), 1.0}](BackwardRow& row) { row.factors = factors; }};
}

/// Autograd through `p.to(T)` rounds dP. Where P was exp(s - max), it rounds dP / sum, takes delta from the rounded
/// P, and, unless the maximum was detached, takes the row's total dS from the top key.
void round_unnormalised_dp(BackwardRow& row, DType type, bool through_max) {
  const auto top = std::ranges::max_element(row.p);
  if (*top == 0) return;
  const auto rounded_term = [&](double p, double dp) { return round_to(p / *top, type) * *top * dp; };
  row.delta = std::inner_product(row.p.begin(), row.p.end(), row.dp.begin(), 0.0, std::plus(), rounded_term);
  for (double& x : row.dp) x = round_to(x * *top, type) / *top;
  if (!through_max) return;
  row.dp[top - row.p.begin()] -= std::inner_product(row.p.begin(), row.p.end(), row.dp.begin(), -row.delta) / *top;
}

}  // namespace

BackwardVariants rounding_variants(DType type) {
  BackwardVariants variants;
  const auto round = [type](double x) { return round_to(x, type); };
  const auto add = [&](std::string_view id, std::string_view what, const std::function<void(BackwardRow&)>& edit) {
    variants.push_back({id, fmt::format("rounds {} to {}", what, dtype_name(type)), edit, id == "low-precision-dp"});
  };
  for (const bool way : {false, true}) {  // Each has two usual forms.
    add("low-precision-lse", "the saved LSE",
        [=, base = way ? std::numbers::log2e : 1](BackwardRow& row) { row.lse = round(row.lse * base) / base; });
    add("low-precision-scores", "the scores from which it rebuilds P", [=](BackwardRow& row) {
      for (double& dot : row.call.dots) dot = round((way ? round(dot) : dot) * row.call.scale) / row.call.scale;
    });
    add("low-precision-delta", "delta = rowsum(dO x O)", [=](BackwardRow& row) {
      const auto term = [&](double a, double b) { return way ? round(a * b) : a * b; };
      row.delta =
          round(std::inner_product(row.dout.begin(), row.dout.end(), row.call.got.begin(), 0.0, std::plus(), term));
    });
    add("low-precision-dp", "dP = dO V'", [=](BackwardRow& row) { round_unnormalised_dp(row, type, way); });
    add("low-precision-dp", "dP = dO V'", [=](BackwardRow& row) {
      std::ranges::transform(row.dp, row.dp.begin(), round);
      if (way) row.delta = std::inner_product(row.p.begin(), row.p.end(), row.dp.begin(), 0.0);
    });
  }
  return variants;
}

BackwardVariants bug_variants(const BackwardClues& clues) {
  const Problem& problem = clues.failure.problem();
  const Shape& shape = problem.shape();
  const Index group_size = shape.q_heads / shape.kv_heads;
  const auto [dq, dk, dv] = clues.gains;
  BackwardVariants variants;
  if (problem.dropout() && (dq || dv)) add_dropout_factors(*problem.dropout(), clues, variants);
  // A gradient that was never written is not a scaled one.
  if ((dq || dk) && std::isnormal(dq.value_or(1) * dk.value_or(1)))
    variants.push_back(gain_variant(dq, dk, problem.scale()));
  if (group_size > 1 && !dq) add_lost_heads(group_size, variants);
  if (clues.dq_passed) return variants;
  variants.push_back(
      {"backward-delta", "does not subtract delta = rowsum(dO x O) from dP", [](BackwardRow& row) { row.delta = 0; }});
  add_fitted_delta(clues, variants);
  add_score_terms(problem.terms(), variants);
  if (dq) variants.push_back(fitted_scale(clues));
  add_masks(problem.mask(), variants);
  if (group_size > 1 && shape.kv_heads > 1) {
    variants.push_back({"gqa-mapping", "gives query head h the KV head h mod Hkv, and not h / group",
                        [heads = shape.kv_heads](BackwardRow& row) { row.kv_head = row.call.at.h % heads; }});
  }
  return variants;
}

}  // namespace attnparity::inline explain

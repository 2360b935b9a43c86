#include "framework/explain/diagnosis/backward/variants.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <memory>
#include <numeric>

#include "framework/explain/diagnosis/hypotheses/band.hpp"
#include "framework/explain/diagnosis/misfit.hpp"

namespace attnparity::inline explain {
namespace {

using Variants = std::vector<BackwardVariant>;

BackwardVariant on_call(std::string_view id, std::string_view deed, const std::function<void(RowCall&)>& edit) {
  return {id, fmt::format("The backward pass {}.", deed), [edit](BackwardRow& row) { edit(row.call); }};
}

BackwardVariant on_mask(std::string_view deed, const std::function<void(RowCall&)>& edit) {
  return on_call("backward-mask", fmt::format("{}, unlike the forward pass", deed), edit);
}

void hide_from(RowCall& call, Index key) {
  std::fill(call.visible.begin() + std::clamp<Index>(key, 0, call.key_count()), call.visible.end(), 0);
}

void add_moved_bounds(const Mask& mask, Variants& variants) {
  const auto bands = std::make_shared<Bands>(mask);
  const auto shifted = [&](std::string_view deed, EdgeShift shift) {
    variants.push_back(
        on_mask(deed, [=](RowCall& call) { move_bounds(call, bands->of(call.at), shift, Fences::hold); }));
  };
  shifted("shows a query one key past its diagonal", {.upper = 1});
  shifted("hides the key on a query's diagonal", {.upper = -1});
  shifted("has a window that is one key longer", {.lower = -1});
  shifted("has a window that is one key shorter", {.lower = 1});
  const auto aligned = [&](std::string_view corner, Index diagonal) {
    variants.push_back(on_mask(fmt::format("is causal, aligned {}", corner), [=](RowCall& call) {
      const Band& band = bands->of(call.at);
      move_bounds(call, band, {diagonal - band.upper, diagonal - band.upper}, Fences::hold);
      hide_from(call, call.at.i + diagonal + 1);
    }));
  };
  aligned("top-left", 0);
  aligned("bottom-right", mask.shape().kv_len - mask.shape().q_len);
}

void add_masks(const Mask& mask, Variants& variants) {
  const auto add = [&](std::string_view deed, const std::function<void(RowCall&)>& edit) {
    variants.push_back(on_mask(deed, edit));
  };
  add("lets every query see every key", [](RowCall& call) { std::ranges::fill(call.visible, 1); });
  add_moved_bounds(mask, variants);
  add("ignores where a window or document begins",
      [](RowCall& call) { std::fill_n(call.visible.begin(), span_of(call.visible).first, 1); });
  add("ignores where a query's keys end",
      [](RowCall& call) { std::fill(call.visible.begin() + span_of(call.visible).last + 1, call.visible.end(), 1); });
  add("uses the mask of batch 0", [mask](RowCall& call) { call.visible = mask_row(mask, {0, call.at.h, call.at.i}); });
  add("uses the mask of head 0", [mask](RowCall& call) { call.visible = mask_row(mask, {call.at.b, 0, call.at.i}); });
  const Index keys = mask.shape().kv_len;
  if (mask.shape().q_len == keys) {
    add("reads the mask transposed", [mask, keys](RowCall& call) {
      for (Index j = 0; j < keys; ++j) call.visible[j] = mask.visible(call.at.b, call.at.h, j, call.at.i) ? 1 : 0;
    });
  }
  for (const Index tile : {16, 32, 64, 128}) {
    const Index end = keys / tile * tile;
    if (end == keys || end == 0) continue;
    add(fmt::format("loses the keys from {} on, a partial tile", end), [end](RowCall& call) { hide_from(call, end); });
  }
}

/// The backend's dQ less the prediction, along some rows.
void append_dq_errors(const BackwardClues& clues, const BackwardRow& row, std::vector<double>& errors) {
  const auto [b, h, i] = row.call.at;
  const std::vector<double> predicted = clues.replay.dq(row, clues.problem.shape().kv_head(h)).values;
  for (Index c = 0; c < std::ssize(predicted); ++c) errors.push_back(clues.dq.value().at({b, h, i, c}) - predicted[c]);
}

/// The least-squares step of a parameter, in units of the step that took the errors from `before` to `after`.
double fitted_step(std::span<const double> before, std::vector<double> after) {
  std::ranges::transform(before, after, after.begin(), std::minus());
  const double step = std::transform_reduce(before.begin(), before.end(), after.begin(), 0.0) / sum_of_squares(after);
  return std::isfinite(step) ? step : 0;
}

/// A row of dQ is linear in its delta. Whatever delta it was given, its other channels and dK must then agree.
void fit_delta(const BackwardClues& clues, BackwardRow& row) {
  std::vector<double> before;
  std::vector<double> after;
  append_dq_errors(clues, row, before);
  row.delta += 1;
  append_dq_errors(clues, row, after);
  row.delta += fitted_step(before, after) - 1;
}

void add_deltas(const BackwardClues& clues, Variants& variants) {
  variants.push_back({"backward-delta", "The backward pass does not subtract delta = rowsum(dO x O) from dP.",
                      [](BackwardRow& row) { row.delta = 0; }});
  constexpr Index fewest_channels = 8;  // With fewer, a free number in each row explains too much.
  if (clues.suspects.empty() || clues.problem.shape().head_dim < fewest_channels) return;
  variants.push_back({"backward-delta",
                      "The backward pass subtracts another number from dP than the row's delta = rowsum(dO x O): "
                      "one that is stale, partial or another row's.",
                      [&clues](BackwardRow& row) { fit_delta(clues, row); }});
}

/// Gauss-Newton on the scale's logarithm, from the best of the usual mistakes.
double fit_scale(const BackwardClues& clues) {
  std::vector<BackwardRow> rows;
  rows.reserve(clues.suspects.size());
  for (const RowId& at : clues.suspects) rows.push_back(clues.replay.read(at.h, at.i, {}));
  const auto errors_at = [&](double scale) {
    std::vector<double> errors;
    for (BackwardRow& row : rows) {
      row.call.scale = scale;
      append_dq_errors(clues, row, errors);
    }
    return errors;
  };
  const double asked = clues.problem.scale();
  const double by_default = 1 / std::sqrt(static_cast<double>(clues.problem.shape().head_dim));
  double scale = std::ranges::min({asked, by_default, 1.0, asked * asked}, {},
                                  [&](double start) { return sum_of_squares(errors_at(start)); });
  constexpr double nudge = 1e-6;
  for (int iteration = 0; iteration < 8; ++iteration) {
    const double step = nudge * fitted_step(errors_at(scale), errors_at(scale * std::exp(nudge)));
    scale *= std::exp(std::clamp(step, -0.5, 0.5));
    if (std::abs(step) < nudge) break;
  }
  return scale;
}

void add_score_terms(const BackwardClues& clues, Variants& variants) {
  const ScoreTerms& terms = clues.problem.terms();
  if (terms.softcap) {
    variants.push_back({"softcap", "The backward pass leaves the softcap's derivative, 1 - tanh^2, out of dS.",
                        [](BackwardRow& row) { row.cap_slope = false; }});
    variants.push_back(on_call("softcap", "rebuilds P without the softcap", [](RowCall& call) { call.cap = 0; }));
  }
  if (terms.bias) {
    variants.push_back(
        on_call("bias", "rebuilds P without the bias", [](RowCall& call) { std::ranges::fill(call.bias, 0); }));
  }
  if (terms.alibi_slopes) {
    variants.push_back(on_call("bias", "rebuilds P without ALiBi", [](RowCall& call) { call.slope = 0; }));
  }
  if (terms.score_mod) {
    variants.push_back({"score-mod", "The backward pass leaves the score_mod's derivative out of dS.",
                        [](BackwardRow& row) { row.later_slope = false; }});
    variants.push_back(
        on_call("score-mod", "rebuilds P without the score_mod", [](RowCall& call) { call.later_effect = 0; }));
  }
  if (clues.suspects.empty()) return;
  const double scale = fit_scale(clues);
  variants.push_back(on_call(
      "wrong-scale", fmt::format("uses a scale of {:.4g}, and the forward pass {:.4g}", scale, clues.problem.scale()),
      [scale](RowCall& call) { call.scale = scale; }));
}

void add_factors(const BackwardClues& clues, Variants& variants) {
  std::vector<std::string> parts;
  for (const auto& [name, gain] : {std::pair("dQ", clues.dq_gain), std::pair("dK", clues.dk_gain)}) {
    if (!gain) continue;
    if (!std::isnormal(*gain)) return;  // A gradient that was never written is not a scaled one.
    const bool unscaled = std::abs(*gain * clues.problem.scale() - 1) < 0.01;
    parts.push_back(fmt::format("{} by {:.4g}{}", name, *gain, unscaled ? " (it leaves the scale out)" : ""));
  }
  if (parts.empty()) return;
  variants.push_back({"wrong-scale", fmt::format("The backward pass multiplies {}.", fmt::join(parts, " and ")),
                      [&clues](BackwardRow& row) {
                        row.dq_factor = clues.dq_gain.value_or(1);
                        row.dk_factor = clues.dk_gain.value_or(1);
                      }});
}

void add_lost_heads(Index group_size, Variants& variants) {
  for (const Index place : {group_size - 1, Index{0}}) {
    for (const bool alone : {true, false}) {
      variants.push_back(
          {"gqa-mapping",
           fmt::format("dK and dV {} the part of the {} query head of their group.", alone ? "hold only" : "lack",
                       place == 0 ? "first" : "last"),
           [=](BackwardRow& row) { row.reaches_keys = (row.call.at.h % group_size == place) == alone; }});
    }
  }
}

}  // namespace

std::vector<BackwardVariant> backward_variants(const BackwardClues& clues) {
  const Shape& shape = clues.problem.shape();
  const Index group_size = shape.q_heads / shape.kv_heads;
  Variants variants;
  add_factors(clues, variants);
  if (group_size > 1 && !clues.dq_gain) add_lost_heads(group_size, variants);
  if (clues.dq_passed) return variants;
  add_deltas(clues, variants);
  add_score_terms(clues, variants);
  add_masks(clues.problem.mask(), variants);
  if (group_size > 1 && shape.kv_heads > 1) {
    variants.push_back({.id = "gqa-mapping",
                        .text = "In the backward pass, query head h takes KV head h mod Hkv, and not h / group.",
                        .kv_head = [](Index h, const Shape& heads) { return h % heads.kv_heads; }});
  }
  return variants;
}

}  // namespace attnparity::inline explain

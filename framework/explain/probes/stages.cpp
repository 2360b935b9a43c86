#include "framework/explain/probes/stages.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "framework/base/core/words.hpp"
#include "framework/call/problem/edits.hpp"
#include "framework/explain/probes/inputs.hpp"
#include "framework/explain/probes/ratios.hpp"
#include "framework/explain/probes/wording.hpp"

namespace attnparity::inline explain {
namespace {

/// The rows around the worst one to which a factor of the logits is fitted.
constexpr Index fitted_rows = 64;

bool all_finite(std::span<const Reading> row) {
  return std::ranges::all_of(row, [](const Reading& reading) { return std::isfinite(reading.got); });
}

bool all_zero(std::span<const Reading> row) {
  return std::ranges::all_of(row, [](const Reading& reading) { return reading.got == 0; });
}

bool within_budget(std::span<const Reading> row) {
  return std::ranges::all_of(row, [](const Reading& x) { return std::abs(x.got - x.expected) <= x.tolerance; });
}

/// Whether the same values pass when they lie otherwise in memory. Every other probe would be misread too.
std::optional<Departure> misread_inputs(Subject& subject, const Problem& problem) {
  const auto passes = [&](const Problem& moved) {
    const auto observation = subject.observe(moved);
    return observation && observation->passes();
  };
  const auto found = [](const char* id, const std::string& text) {
    return Departure{Stage::inputs, text, {{id, text}}};
  };
  if (passes(problem)) return Departure{.text = "The same call passed when it was made again: look for a race."};
  if (std::ranges::any_of(std::array{problem.q(), problem.k(), problem.v()}, has_gaps) &&
      passes(with_zeroed_gaps(problem))) {
    return found("dead-memory-read", "It passes once the memory between the elements of Q, K and V holds 0.");
  }
  if (!is_contiguous(problem) && passes(with_packed_inputs(problem, {0, 1, 2, 3}))) {
    return found("layout", "The same values pass when they are contiguous, as (batch, heads, sequence, dim).");
  }
  const Problem swapped = with_packed_inputs(problem, {0, 2, 1, 3});
  if (!is_contiguous(swapped) && passes(swapped)) {
    return found("layout", "The same values pass when they lie in memory as (batch, sequence, heads, dim).");
  }
  return std::nullopt;
}

class StageSearch {
 public:
  StageSearch(Subject& subject, const Observation& call, const Cut& origin)
      : subject_(subject),
        call_(call),
        words_(origin),
        focus_(worst_row(call)),
        flat_(with_equal_scores(call.problem())),
        one_value_(subject.observe(with_one_value(flat_))) {}

  Departure run() {
    if (auto departure = broken_channels()) return *departure;
    const Readout mask(subject_, flat_, focus_);
    const Readout weights(subject_, call_.problem(), focus_);
    if (auto departure = wrong_mask(mask, weights)) return *departure;
    if (const auto failures = weights.failures(); !failures.empty()) return wrong_weights(weights, *failures.front());
    if (weights.keys_read() == 0) return {};
    if (!weights.passes()) {
      return {.text = fmt::format("No departure shows in the weights of the {} that one-hot V read out.",
                                  counted(weights.keys_read(), "key"))};
    }
    if (!call_.fails()) return {};
    return {Stage::output,
            "Its probabilities, read out with one-hot V, are within rounding, so the error arises in "
            "their product with V, or after it." +
                unit_values_sentence()};
  }

 private:
  /// Every readout passes through V and the output, so a fault there must be found first. With one value for all
  /// keys, a row is that value times its total weight, whatever the weights are.
  std::optional<Departure> broken_channels() const {
    if (!one_value_ || !one_value_->fails()) return std::nullopt;
    const RowId at = worst_row(*one_value_);
    const std::vector<Reading> row = read_channels(*one_value_, at);
    if (!all_finite(row) || equal_ratio_runs(row).size() < 2) return std::nullopt;
    return Departure{Stage::output, words_.wrong_channel(at, row)};
  }

  /// Whether the row's weights are sound but for the keys that have them. Another mask leaves their sum at 1.
  bool sees_other_keys(const RowId& at, std::span<const Reading> row) const {
    if (!one_value_ || !all_finite(row) || reference_lse(at) == -infinity) return false;
    const std::optional<Tensor>& lse = one_value_->outputs.lse;
    const bool sees_none = lse && lse->at({at.b, at.h, at.i}) == -infinity;
    return (sees_none || within_budget(read_channels(*one_value_, at))) &&
           std::ranges::any_of(row, [](const Reading& key) { return (key.got > 0) != (key.expected > 0); });
  }

  std::optional<Departure> wrong_mask(const Readout& mask, const Readout& weights) const {
    const std::vector<const Observation*> failures = mask.failures();
    if (failures.empty()) return std::nullopt;
    // The row that failed worst, or else the first of the head in which the mask's readout did.
    std::vector<RowId> candidates{focus_};
    const RowId worst = worst_row(*failures.front());
    for (Index i = 0; i < flat_.shape().q_len; ++i) candidates.push_back({worst.b, worst.h, i});
    for (const RowId& at : candidates) {
      const std::vector<Reading> row = mask.row(at);
      if (!sees_other_keys(at, row)) continue;
      return Departure{Stage::mask,
                       words_.wrong_keys(at, row, mask.complete()) + words_.logits(weights.row(at), reference_lse(at))};
    }
    return std::nullopt;
  }

  Departure wrong_weights(const Readout& weights, const Observation& worst) {
    const RowId at = worst_row(worst);
    const std::vector<Reading> row = weights.row(at);
    if (!all_finite(row)) {
      return {Stage::probabilities, fmt::format("{} has weights of NaN or infinity.", words_.row(at))};
    }
    if (all_zero(row)) return blank_row(at, worst);
    if (const auto factor = logit_factor(rows_around(weights, at))) {
      return {Stage::scores, words_.scaled_logits(at, *factor) + words_.logits(row, reference_lse(at))};
    }
    const std::vector<RatioRun> runs = equal_ratio_runs(row);
    if (are_tiles(runs)) return {Stage::probabilities, words_.scaled_weights(at, runs) + unit_values_sentence()};
    return {Stage::scores, fmt::format("{} has other logits than the reference.{}", words_.row(at),
                                       words_.logits(row, reference_lse(at)))};
  }

  /// A row that is 0 for equal scores too was never stored; otherwise its scores made every weight vanish.
  Departure blank_row(const RowId& at, const Observation& worst) const {
    if (one_value_ && !all_zero(read_channels(*one_value_, at))) {
      return {Stage::probabilities, fmt::format("{} gives no key any weight.", words_.row(at))};
    }
    return {Stage::output, fmt::format("{} is 0 whatever V holds: it is never stored{}.", words_.row(at),
                                       worst.outputs.lse ? "" : ", or it sees no key")};
  }

  std::vector<std::vector<Reading>> rows_around(const Readout& weights, const RowId& at) const {
    std::vector<std::vector<Reading>> rows;
    const Index first = at.i / fitted_rows * fitted_rows;
    for (Index i = first; i < std::min(first + fitted_rows, flat_.shape().q_len); ++i) {
      rows.push_back(weights.row({at.b, at.h, i}));
    }
    return rows;
  }

  std::string unit_values_sentence() {
    const auto ones = subject_.observe(with_unit_values(call_.problem()));
    return ones && ones->fails() ? words_.total_weight(worst_row(*ones), ones->results.front().stats.worst) : "";
  }

  double reference_lse(const RowId& at) const { return call_.oracle->exact().lse->at({at.b, at.h, at.i}); }

  Subject& subject_;
  const Observation& call_;
  Wording words_;
  RowId focus_;
  Problem flat_;
  std::optional<Observation> one_value_;
};

}  // namespace

std::string_view stage_name(Stage stage) {
  constexpr std::array names{"inputs", "mask", "scores", "probabilities", "output"};
  return names.at(static_cast<std::size_t>(stage));
}

Departure first_departure(Subject& subject, const Observation& call, const Cut& origin) {
  if (auto departure = call.fails() ? misread_inputs(subject, call.problem()) : std::nullopt) return *departure;
  return StageSearch(subject, call, origin).run();
}

}  // namespace attnparity::inline explain

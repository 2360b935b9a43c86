#include "framework/judge/readings.hpp"

#include <fmt/format.h>

#include <numeric>

#include "framework/base/core/words.hpp"
#include "framework/call/score/program.hpp"
#include "framework/judge/evidence.hpp"

namespace attnparity::inline judge {
namespace {

struct ScorePlace {
  bool StoredScores::* flag;
  const char* step;
};
constexpr std::array<ScorePlace, 7> score_places{{{&StoredScores::product, "q.k"},
                                                  {&StoredScores::scaled, "the scale"},
                                                  {&StoredScores::inner, "each inner step"},
                                                  {&StoredScores::capped, "the softcap"},
                                                  {&StoredScores::modified, "the terms that modify them"},
                                                  {&StoredScores::base_2, "the product with log2(e)"},
                                                  {&StoredScores::shifted, "the subtraction of their maximum"}}};

/// Those that the call has.
StoredScores every_step(const Problem& problem, ScaledOperands operands) {
  const ScoreTerms& terms = problem.terms();
  return {.product = true,
          .scaled = operands == ScaledOperands::none,
          .inner = terms.softcap || terms.score_mod,
          .capped = terms.softcap.has_value(),
          .modified = !ScoreProgram(problem).after(softcap_step).empty()};
}

/// Whether a kernel can store its scores so, where `steps` are all that there are.
bool is_possible(const StoredScores& stored, const StoredScores& steps) {
  const auto exceeds = [&](const ScorePlace& place) { return stored.*place.flag && !(steps.*place.flag); };
  if (std::any_of(score_places.begin(), score_places.end() - 2, exceeds)) return false;
  // Code that works in 16 bits inside a step has 16 bits on both sides of it.
  const bool enters = steps.scaled ? stored.scaled : stored.product;
  const bool leaves = steps.modified ? stored.modified : steps.capped ? stored.capped : enters;
  if (stored.inner && !(enters && leaves && stored.capped == steps.capped)) return false;
  return !stored.shifted || (leaves && !stored.base_2);
}

/// Fewer roundings come first.
std::vector<Replay> all_readings(const Problem& problem, const Profile& profile) {
  if (!is_16_bit_float(problem.dtype())) return {Replay{}};
  using enum ScaledOperands;
  std::vector<ScaledOperands> scalings{none};
  if (profile.has(Site::rounded_query)) scalings.insert(scalings.end(), {query, query_log2});
  if (profile.has(Site::rounded_keys)) scalings.insert(scalings.end(), {both, keys});
  const unsigned subsets = profile.has(Site::rounded_scores) ? 1U << score_places.size() : 1;
  std::vector<Replay> readings;
  for (const ScaledOperands operands : scalings) {
    const StoredScores steps = every_step(problem, operands);
    for (unsigned subset = 0; subset < subsets; ++subset) {
      StoredScores stored;
      for (std::size_t i = 0; i < score_places.size(); ++i) stored.*score_places[i].flag = ((subset >> i) & 1) != 0;
      // Scores that are in base 2 already are not multiplied again, nor shifted in another unit.
      if (operands == query_log2 && (stored.base_2 || stored.shifted)) continue;
      if (!is_possible(stored, steps)) continue;
      for (const Dequantised& way : ways_to_dequantise(problem, profile)) readings.push_back({operands, stored, way});
    }
  }
  return readings;
}

/// Whether it rounds the scores nowhere, after every step with or without the shift, or once after they are made.
bool is_common(const Problem& problem, const Replay& replay) {
  const StoredScores steps = every_step(problem, replay.operands);
  StoredScores shifted = steps;
  shifted.shifted = true;
  StoredScores fused = steps;  // As baddbmm gives them.
  fused.product = false;
  fused.scaled = steps.capped || !steps.modified;
  return std::ranges::count(std::array{StoredScores{}, steps, shifted, fused}, replay.stored) > 0;
}

/// How far the outputs of a row are from given centres: a sum of squares, in units of their honest errors.
class RowDistance {
 public:
  RowDistance(const Expectation& expectation, const Outputs& outputs, const FloatFormat& format)
      : expectation_(expectation), outputs_(outputs), format_(format), got_(outputs.out.size(3)) {}

  double operator()(Index row, const double* centre, double lse) {
    read_row(outputs_.out, row, got_);
    double squares = 0;
    for (Index c = 0, i = row * std::ssize(got_); c < std::ssize(got_); ++c, ++i) {
      const double unit = spread(got_[c], expectation_.sigma[i], expectation_.slack[i], format_);
      squares += std::pow((got_[c] - centre[c]) / unit, 2);
    }
    if (const std::optional<Tensor>& got = outputs_.lse) {
      const double value =
          got->at({row / got->size(2) / got->size(1), row / got->size(2) % got->size(1), row % got->size(2)});
      const double unit = expectation_.rows[row].lse_allowance + ulp(value, float_format(got->dtype()));
      // An LSE that is wrong under every reading must not choose one.
      squares += std::min(std::pow((value - lse) / unit, 2), 1.0);
    }
    return std::isnan(squares) ? infinity : squares;
  }

 private:
  const Expectation& expectation_;
  const Outputs& outputs_;
  FloatFormat format_;
  std::vector<double> got_;
};

/// Ascending. 16 rows of 64 show a difference of a tenth in the energy of the errors. Rows of many keys cost more, and
/// are fewer.
std::vector<Index> farthest_rows(const Shape& shape, const Expectation& expectation, RowDistance& distance) {
  std::vector<std::pair<double, Index>> by_distance;
  for (Index row = 0; row < std::ssize(expectation.rows); ++row) {
    if (expectation.rows[row].visible_keys == 0) continue;
    const double* centre = expectation.centre.data<double>() + row * shape.value_dim;
    const double squares = distance(row, centre, expectation.lse_centre.data<double>()[row]);
    if (std::isfinite(squares)) by_distance.emplace_back(-squares, row);
  }
  const Index count = std::min(std::clamp<Index>((1 << 17) / shape.kv_len, 2, 16), std::ssize(by_distance));
  std::ranges::partial_sort(by_distance, by_distance.begin() + count);
  std::vector<Index> rows(count);
  for (Index i = 0; i < count; ++i) rows[i] = by_distance[i].second;
  std::ranges::sort(rows);
  return rows;
}

}  // namespace

std::vector<Dequantised> ways_to_dequantise(const Problem& problem, const Profile& profile) {
  const Storage& storage = problem.stored().storage;
  const bool keys = storage.q_descale || storage.k_descale;
  const bool values = storage.v_descale.has_value();
  if (!profile.has(Site::rounded_cache) || !is_16_bit_float(problem.dtype()) || !(keys || values)) return {{}};
  std::vector<Dequantised> ways{{}, {keys, values, false}, {keys, values, true}};
  if (keys && values) ways.insert(ways.begin() + 1, {{.keys = true}, {.values = true}});
  return ways;
}

Replay usual_reading(const Problem& problem, const Profile& profile) {
  if (!is_16_bit_float(problem.dtype())) return {};
  const ScaledOperands operands = profile.has(Site::rounded_keys) ? ScaledOperands::both : ScaledOperands::none;
  if (profile.has(Site::rounded_scores)) return {operands, every_step(problem, operands)};
  return {operands == ScaledOperands::none && profile.has(Site::rounded_query) ? ScaledOperands::query_log2 : operands};
}

std::vector<Replay> ranked_readings(Oracle& oracle, const BudgetSpec& spec, const Outputs& outputs) {
  const Problem& problem = oracle.problem();
  std::vector<Replay> readings = all_readings(problem, spec.profile);
  if (readings.size() == 1) return readings;
  const Expectation& expectation = oracle.expectation(spec);
  RowDistance distance(expectation, outputs, float_format(problem.dtype()));
  const std::vector<Index> rows = farthest_rows(problem.shape(), expectation, distance);
  const Index dim = problem.shape().value_dim;
  std::vector<std::pair<double, Replay>> by_distance;
  for (const std::vector<double>& centres : oracle.replayed(readings, rows)) {
    double sum = 0;
    for (Index i = 0; i < std::ssize(rows); ++i)
      sum += distance(rows[i], &centres[i * (dim + 1)], centres[i * (dim + 1) + dim]);
    by_distance.emplace_back(sum, readings[by_distance.size()]);
  }
  std::ranges::stable_sort(by_distance, {}, &std::pair<double, Replay>::first);
  // Readings that give the same numbers, as where the scale is a power of two, are one.
  const auto same = std::ranges::unique(by_distance, {}, &std::pair<double, Replay>::first);
  by_distance.erase(same.begin(), same.end());
  readings.clear();
  for (const auto& [sum, replay] : by_distance) readings.push_back(replay);
  return readings;
}

std::vector<Replay> other_readings(Oracle& oracle, const BudgetSpec& spec, const Outputs& outputs, bool out_passes) {
  // The nearest is right, unless several are so alike that noise has ordered them.
  constexpr std::size_t most = 3;
  std::vector<Replay> readings = ranked_readings(oracle, spec, outputs);
  readings.resize(std::min(readings.size(), most));
  // An output may show nothing of the scores, as where V is constant, while its gradients do.
  for (const Replay& replay : all_readings(oracle.problem(), spec.profile)) {
    const bool is_heard = !replay.any() || (out_passes && is_common(oracle.problem(), replay));
    if (is_heard && std::ranges::count(readings, replay) == 0) readings.push_back(replay);
  }
  std::erase(readings, spec.replay);
  return readings;
}

std::string describe(const Replay& replay) {
  constexpr std::array operands{"", "Q x scale rounded", "Q x scale x log2(e) rounded",
                                "Q and K each scaled by the root of the scale and rounded", "K x scale rounded"};
  if (!replay.any()) return "without any rounding of Q, K or the scores";
  if (const auto [keys, values, descales] = replay.dequantised; keys || values) {
    const Replay rest{replay.operands, replay.stored};
    return fmt::format("with {} dequantised{} and rounded{}",
                       !values ? "K"
                       : keys  ? "K and V"
                               : "V",
                       descales ? " by rounded descales" : "", rest.any() ? ", and " + describe(rest) : "");
  }
  std::string text = std::string("with ") + operands[static_cast<std::size_t>(replay.operands)];
  if (!replay.stored.any()) return text;
  std::vector<std::string> steps;
  for (const ScorePlace& place : score_places) {
    if (replay.stored.*place.flag) steps.emplace_back(place.step);
  }
  return text + (replay.operands == ScaledOperands::none ? "" : ", and ") + "the scores rounded after " + listed(steps);
}

}  // namespace attnparity::inline judge

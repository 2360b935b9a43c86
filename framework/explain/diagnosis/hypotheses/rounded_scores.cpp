#include <fmt/format.h>

#include <algorithm>
#include <numbers>

#include "framework/base/core/interruption.hpp"
#include "framework/explain/diagnosis/search.hpp"

namespace attnparity::inline explain {
namespace {

/// The steps after which a kernel rounds a score.
struct Roundings {
  bool product = false;
  bool scaled = false;
  bool whole = false;  ///< After the cap and the bias.
  double unit = 1;     ///< log2(e) in a kernel that works in base 2.
  std::string_view when = {};
};

/// The rounded score of key j, had q.k come out as `dot`.
double rounded_score(const RowCall& call, Index j, double dot, const Roundings& roundings, DType type) {
  const auto round_if = [&](bool wanted, double x) {
    return wanted ? round_to(x * roundings.unit, type) / roundings.unit : x;
  };
  const double scaled = round_if(roundings.scaled, call.scale * round_if(roundings.product, dot));
  return round_if(roundings.whole, call.capped(scaled) + call.added(j));
}

/// Takes the other score for key j if that brings the prediction closer to the backend's output.
void settle_tie(RowCall& call, Index j, double change, Prediction& prediction) {
  throw_if_interrupted();
  const double extra = prediction.weights[j] * std::expm1(change);
  const double pull = extra / (1 + extra);
  const std::span<const double> value = call.value(j);
  const double factor = call.value_factor(j);
  double gain = 0;
  for (std::size_t c = 0; c < value.size(); ++c) {
    const double move = pull * (factor * value[c] - prediction.out[c]);
    gain += move * (2 * (call.got[c] - prediction.out[c]) - move);
  }
  if (!(gain > 0)) return;
  call.bias[j] += change;
  for (std::size_t c = 0; c < value.size(); ++c) prediction.out[c] += pull * (factor * value[c] - prediction.out[c]);
  for (double& weight : prediction.weights) weight /= 1 + extra;
}

/// A score within its fp32 error of a tie may round either way, so there the output decides, the heaviest key first.
void round_scores(RowCall& call, const Roundings& roundings, DType type) {
  const double width = dot_width(std::ssize(call.query)) * std::sqrt(sum_of_squares(call.query));
  std::vector<std::pair<Index, double>> ties;
  for (Index j = 0; j < call.key_count(); ++j) {
    if (call.visible[j] == 0) continue;
    const auto score_at = [&](double side) {
      return rounded_score(call, j, call.dots[j] + side * width * call.keys->norms[j], roundings, type);
    };
    const double low = score_at(-1);
    const double high = score_at(1);
    const double score = low == high ? low : score_at(0);
    if (std::abs(high - low) > 0) ties.emplace_back(j, (score == low ? high : low) - score);
    call.bias[j] += score - call.score(j);
  }
  if (ties.empty()) return;
  Prediction prediction(call);
  std::ranges::sort(ties, std::greater{}, [&](const auto& tie) { return prediction.weights[tie.first]; });
  for (const auto& [j, change] : ties) settle_tie(call, j, change, prediction);
}

}  // namespace

void propose_low_precision_scores(Search& search) {
  if (search.widened) return;
  constexpr double log2e = std::numbers::log2e;
  for (const DType type : narrow_types(search.problem.dtype())) {
    for (const Roundings roundings : {
             Roundings{.whole = true, .when = "before the softmax"},
             Roundings{.scaled = true, .when = "once they are scaled"},
             Roundings{.product = true, .when = "before they are scaled"},
             Roundings{.product = true, .scaled = true, .whole = true, .when = "after each step"},
             Roundings{.whole = true, .unit = log2e, .when = "once they are multiplied by log2(e)"},
         }) {
      search.offer(fmt::format("The scores are rounded to {} {}.", dtype_name(type), roundings.when),
                   [=](RowCall& call) { round_scores(call, roundings, type); });
    }
  }
}

}  // namespace attnparity::inline explain

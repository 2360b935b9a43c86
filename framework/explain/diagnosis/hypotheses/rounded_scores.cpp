#include <fmt/format.h>

#include <algorithm>
#include <numbers>

#include "framework/base/linalg/vectorised.hpp"
#include "framework/base/numeric/round_finite.hpp"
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

/// The rounded scores, had each q.k come out `width` |k| higher.
ATTNPARITY_VECTORISED std::vector<double> rounded_scores(const RowCall& call, double width, Roundings roundings,
                                                         FloatFormat format) {
  std::vector<double> scores(call.dots.size());
  const auto round_if = [&](bool wanted) {
    for (double& x : std::span(scores).first(wanted ? scores.size() : 0))
      x = round_finite(x * roundings.unit, format) / roundings.unit;
  };
  std::ranges::transform(call.dots, call.keys->norms, scores.begin(),
                         [=](double dot, double norm) { return dot + width * norm; });
  round_if(roundings.product);
  for (double& x : scores) x *= call.scale;
  round_if(roundings.scaled);
  call.apply_cap(scores);
  call.add_terms(scores);
  round_if(roundings.whole);
  return scores;
}

/// Takes the other score for key j if that brings the prediction closer to the backend's output. The prediction's
/// weights are `mass` times too large.
void settle_tie(RowCall& call, Index j, double change, Prediction& prediction, double& mass) {
  const double extra = prediction.weights[j] / mass * std::expm1(change);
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
  mass *= 1 + extra;
}

/// A score within its fp32 error of a tie may round either way, so there the output decides, the heaviest key first.
void round_scores(RowCall& call, const Roundings& roundings, const FloatFormat& format) {
  const double width = dot_width(std::ssize(call.query)) * std::sqrt(sum_of_squares(call.query));
  const std::vector<double> unrounded = rounded_scores(call, 0, {}, format);
  const std::vector<double> low = rounded_scores(call, -width, roundings, format);
  const std::vector<double> middle = rounded_scores(call, 0, roundings, format);
  const std::vector<double> high = rounded_scores(call, width, roundings, format);
  std::vector<std::pair<Index, double>> ties;
  for (Index j = 0; j < call.key_count(); ++j) {
    if (call.visible[j] == 0) continue;
    if (std::abs(high[j] - low[j]) > 0) ties.emplace_back(j, (middle[j] == low[j] ? high[j] : low[j]) - middle[j]);
    call.bias[j] += middle[j] - unrounded[j];
  }
  if (ties.empty()) return;
  Prediction prediction(call);
  double mass = 1;
  std::ranges::sort(ties, std::greater{}, [&](const auto& tie) { return prediction.weights[tie.first]; });
  for (const auto& [j, change] : ties) settle_tie(call, j, change, prediction, mass);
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
                   [=, &search](RowCall& call) {
                     search.effort.spend(2);
                     round_scores(call, roundings, float_format(type));
                   });
    }
  }
}

}  // namespace attnparity::inline explain

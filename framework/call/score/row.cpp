#include "framework/call/score/row.hpp"

#include <algorithm>

#include "framework/base/linalg/vector_math.hpp"

namespace attnparity::inline call {

void ScoreRow::clear_details() {
  for (auto* detail : {&approximations, &slopes, &slope_widths, &early_tilts}) detail->clear();
  jumps.clear();
  uses.clear();
  added.clear();
  is_unsettled = false;
}

// In a replay every error of fp32 is lost in the next rounding, or flips it. The nudge finds those that may flip.
void ScoreRow::store(double error) {
  vector_math::round_as_stored(scores, arithmetic.input, error * arithmetic.nudge);
  std::ranges::fill(widths, 0);
  for (std::size_t j = 0; j < approximations.size(); ++j) approximations[j] += ulp(scores[j], arithmetic.input);
}

void ScoreRow::multiply(double factor, bool is_stored) {
  vector_math::scale(scores, factor, scores);
  if (is_stored) return store(2 * fp32_roundoff);  // Or it divides.
  vector_math::scale(widths, std::abs(factor), widths);
}

void ScoreRow::chain(std::span<const Bounded> step_slopes) {
  slopes.resize(scores.size(), 1);
  slope_widths.resize(scores.size());
  for (std::size_t j = 0; j < slopes.size(); ++j) {
    const Bounded slope = times({slopes[j], slope_widths[j]}, step_slopes[j]);
    slopes[j] = slope.value;
    slope_widths[j] = slope.width;
  }
  for (std::size_t j = 0; j < approximations.size(); ++j)
    approximations[j] = times(approximations[j], std::abs(step_slopes[j].value));
  for (ParameterUse& use : uses) use.derivative = times(use.derivative, step_slopes[use.column]);
}

}  // namespace attnparity::inline call

// s = softcap x tanh(s / softcap).

#include <fmt/format.h>

#include "framework/base/core/error.hpp"
#include "framework/base/linalg/vector_math.hpp"
#include "framework/call/score/step.hpp"

namespace attnparity::inline call {
namespace {

constexpr double e = fp32_roundoff;

void resolve(ScoreTerms& terms, const Shape& /*shape*/) {
  if (terms.softcap == 0) terms.softcap.reset();
  if (!terms.softcap || (std::isfinite(*terms.softcap) && *terms.softcap > 0)) return;
  throw InputError(fmt::format("softcap must be positive and finite, or 0 for none, got {}", *terms.softcap));
}

/// While the row holds the tanh.
void add_details(double cap, ScoreRow& row) {
  const ScoreArithmetic& arithmetic = row.arithmetic;
  // 1 - tanh^2 is off by 2 tanh^2 times the relative error of the tanh, which eager code has rounded.
  const double error =
      arithmetic.tanh_error + (arithmetic.rounds_backward ? arithmetic.input.unit_roundoff() : 0) + 4 * e;
  std::vector<Bounded> slopes(row.columns());
  std::ranges::transform(row.scores, slopes.begin(), [&](double t) { return Bounded{1 - t * t, 2 * error * t * t}; });
  row.chain(slopes);
  if (arithmetic.tanh_error == 0) return;
  row.approximations.resize(row.columns());
  for (Index j = 0; j < row.columns(); ++j) {
    const double flip = arithmetic.stored.inner ? ulp(row.scores[j], arithmetic.input) : 0;
    row.approximations[j] += cap * (arithmetic.tanh_error * std::abs(row.scores[j]) + flip);
  }
}

void apply(const ScoreTerms& terms, const Shape& /*shape*/, ScoreRow& row) {
  const ScoreArithmetic& arithmetic = row.arithmetic;
  const StoredScores& stored = arithmetic.stored;
  if (arithmetic.finds_tilts) {
    row.early_tilts = row.scores;
    vector_math::round_as_stored(row.early_tilts, arithmetic.input, 0);
    vector_math::add_scaled(row.scores, -1, row.early_tilts);
  }
  row.multiply(1 / *terms.softcap, stored.inner);
  // A tanh built as 2 sigmoid(2x) - 1 is off by 4e however small it is, and CUDA's tanhf by 2 ulp.
  vector_math::tanh_with_width(row.scores, row.widths, 4 * e);
  if (stored.inner) {
    row.store(4 * e);
  } else if (arithmetic.nudge != 0 && (stored.capped || stored.modified || stored.base_2)) {
    for (double& t : row.scores) t += 4 * e * arithmetic.nudge;
  }
  for (std::size_t j = 0; j < row.early_tilts.size(); ++j) row.early_tilts[j] *= 1 - row.scores[j] * row.scores[j];
  if (arithmetic.finds_details) add_details(*terms.softcap, row);
  row.multiply(*terms.softcap, stored.capped);
}

}  // namespace

const ScoreStep softcap_step{apply, resolve, 3, /*reads_positions=*/false};

}  // namespace attnparity::inline call

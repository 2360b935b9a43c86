// s = scale x q.k.

#include <fmt/format.h>

#include "framework/base/core/error.hpp"
#include "framework/base/linalg/vector_math.hpp"
#include "framework/call/score/step.hpp"

namespace attnparity::inline call {
namespace {

void resolve(ScoreTerms& terms, const Shape& shape) {
  if (!terms.scale) terms.scale = default_scale(shape.head_dim);
  if (!std::isfinite(*terms.scale)) throw InputError(fmt::format("scale must be finite, got {}", *terms.scale));
}

void replay(double scale, ScoreRow& row) {
  const ScoreArithmetic& arithmetic = row.arithmetic;
  std::ranges::copy(row.products, row.scores.begin());
  vector_math::scale(row.key_norms, row.product_width, row.widths);
  vector_math::add_scaled(row.widths, std::copysign(arithmetic.reach, scale) * arithmetic.nudge, row.scores);
  if (arithmetic.stored.product) row.store(0);
  row.multiply(round_to(scale, fp32_format), arithmetic.stored.scaled);
}

void apply(const ScoreTerms& terms, const Shape& /*shape*/, ScoreRow& row) {
  const double scale = row.arithmetic.scale.value_or(*terms.scale);
  if (row.arithmetic.stored.any()) return replay(scale, row);
  vector_math::scale(row.products, scale, row.scores);
  vector_math::scale(row.key_norms, row.product_width * std::abs(scale), row.widths);
  if (const double error = row.arithmetic.operand_error; error > 0) {  // Cutting to TF32 shrinks both operands.
    for (Index j = 0; j < row.columns(); ++j) row.widths[j] += 2 * error * std::abs(row.scores[j]);
  }
}

}  // namespace

const ScoreStep scale_step{apply, resolve, 1, /*reads_positions=*/false};

}  // namespace attnparity::inline call

// s -= alibi_slopes[b, h] x |q_idx + (Lk - Lq) - kv_idx|, with the lengths of the row's own sequence.

#include "framework/call/score/step.hpp"

namespace attnparity::inline call {
namespace {

void apply(const ScoreTerms& terms, const Shape& shape, ScoreRow& row) {
  const double slope = terms.alibi_slopes->at({row.b, row.h});
  const Index diagonal = shape.keys(row.b) - shape.queries(row.b);
  const bool is_parameter = row.arithmetic.parameter == "alibi_slopes";
  for (Index column = 0; column < row.columns(); ++column) {
    const Index key = row.key_at(column);
    const auto distance = static_cast<double>(std::abs(row.q_idx + diagonal - key));
    // Causal kernels add slope x key index instead, which differs by a constant of the row.
    const double farthest = std::max(distance, static_cast<double>(key));
    row.add(column, -slope * distance, std::abs(slope) * farthest);
    if (is_parameter)
      row.uses.push_back({column, row.b * shape.q_heads + row.h, {-distance, fp32_roundoff * farthest}});
  }
}

}  // namespace

const ScoreStep alibi_step{apply};

}  // namespace attnparity::inline call

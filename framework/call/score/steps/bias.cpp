// s += bias[b, h, q_idx, kv_idx]. Problem has moved the keys that it hides into the mask.

#include <array>

#include "framework/call/score/step.hpp"

namespace attnparity::inline call {
namespace {

void apply(const ScoreTerms& terms, const Shape& shape, ScoreRow& row) {
  const Index first_element = ((row.b * shape.q_heads + row.h) * shape.q_len + row.q_idx) * shape.kv_len;
  const bool is_parameter = row.arithmetic.parameter == "bias";
  std::array<double, chunk_keys> bias{};
  for (Index column = 0; column < row.columns(); column += chunk_keys) {
    const Index first = row.key_at(column);
    const Index count = std::min(chunk_keys, shape.kv_len - first);
    terms.bias->read({row.b, row.h, row.q_idx, first}, std::span(bias).first(count));
    for (Index j = 0; j < count; ++j) {
      row.add(column + j, bias[j], std::abs(bias[j]));
      if (is_parameter) row.uses.push_back({column + j, first_element + first + j, {1}});
    }
  }
}

}  // namespace

const ScoreStep bias_step{apply};

}  // namespace attnparity::inline call

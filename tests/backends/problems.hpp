#pragma once

#include "framework/call/mask/presets.hpp"
#include "tests/support/tensors.hpp"

namespace attnparity::testing {

inline Problem with_dout(const Problem& problem) {
  return problem.with_dout(normal_tensor(problem.dtype(), problem.shape().out_dims(), 99));
}

/// Aligned bottom-right, and with a dout.
inline Problem causal_problem(DType dtype, const Shape& shape, const ScoreTerms& terms = {}) {
  return with_dout(normal_problem(dtype, shape, 1, causal_mask(shape.mask_shape(), Alignment::bottom_right), terms));
}

}  // namespace attnparity::testing

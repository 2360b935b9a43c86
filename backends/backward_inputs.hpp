#pragma once

#include "framework/base/core/error.hpp"
#include "framework/call/backend/backend.hpp"

namespace attnparity {

inline void require_dout(const Problem& problem) {
  if (!problem.dout()) throw InputError("a backward pass needs a problem with a dout");
}

/// Throws InputError unless the problem has a dout, and `forward` has the form of its result.
inline void require_backward_inputs(const Problem& problem, const Outputs& forward, bool needs_lse) {
  require_dout(problem);
  if (forward.out.shape() != problem.shape().out_dims() || forward.out.dtype() != problem.dtype()) {
    throw InputError("a backward pass needs the output of " + problem.describe());
  }
  if (needs_lse && (!forward.lse || forward.lse->shape() != problem.shape().lse_dims())) {
    throw InputError("a backward pass needs the LSE of " + problem.describe());
  }
}

}  // namespace attnparity

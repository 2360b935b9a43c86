#pragma once

#include <vector>

#include "framework/base/tensor/tensor.hpp"
#include "framework/record/model.hpp"

namespace attnparity::inline runs {

/// The logits [candidates] of one decoding step, from runs that were all fed the same tokens.
struct StepLogits {
  Tensor exact;               ///< The fp64 model's.
  std::vector<Tensor> noisy;  ///< Those of runs whose attention is the reference plus harmless rounding.
  /// Those of implementations whose every attention call passed, so that their error is rounding too. One that
  /// rounds its scores errs more than the noisy runs do.
  std::vector<Tensor> passed = {};
};

/// `flip` with its margin, noise and near_tie filled in. Throws InputError.
Divergence judge_flip(Divergence flip, const StepLogits& logits);

}  // namespace attnparity::inline runs

#pragma once

#include "framework/base/tensor/tensor.hpp"
#include "framework/record/model.hpp"

namespace attnparity::inline runs {

/// `a` and `b` are [tokens, candidates], of any dtypes. The caller fills in the names. Throws InputError.
LogitComparison compare_logits(const Tensor& a, const Tensor& b);

/// The mean loss, in fp64, of the tokens whose entry in `targets` [tokens] is not negative; NaN if there is none.
/// Throws InputError.
double cross_entropy(const Tensor& logits, const Tensor& targets);

}  // namespace attnparity::inline runs

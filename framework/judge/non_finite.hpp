#pragma once

#include <vector>

#include "framework/judge/oracle.hpp"

// Finds NaN, infinity and values that no attention gives, without a reference, and without a copy of any tensor.

namespace attnparity::inline judge {

/// How many elements of a tensor [B, H, L, channels] are NaN or infinite.
Index count_non_finite(const Tensor& tensor);

/// Whether no input holds NaN or infinity, but for the -inf with which a bias or a sink is switched off.
bool has_finite_inputs(const Problem& problem);

/// The queries, not among the ascending `known`, at which some head's out, LSE or dQ is NaN or infinite: the first
/// `most` for each of the three, so with repeats. The LSE of a row that sees no key may be anything.
std::vector<Index> non_finite_queries(const Outputs& outputs, const Mask& mask, const std::vector<Index>& known,
                                      Index most);

/// The `most` queries, not among the ascending `known`, at which some head's output lies furthest outside the range
/// of its channel of V, by more than rounding. An output is an average of V, and of 0 where there is a sink.
std::vector<Index> out_of_range_queries(const Tensor& out, const Problem& problem, const std::vector<Index>& known,
                                        Index most);

}  // namespace attnparity::inline judge

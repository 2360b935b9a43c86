#pragma once

#include <optional>
#include <vector>

#include "framework/base/tensor/strides.hpp"
#include "framework/call/problem/problem.hpp"

// Ways to change one thing about a call and keep the rest, its place in memory included.

namespace attnparity::inline call {

/// Whether q, k and v are all contiguous.
bool is_contiguous(const Problem& problem);

/// Whether it is dense, and has no lengths, quantisation or dropout.
bool is_plain(const Problem& problem);

// These keep the dout.

Problem with_terms(const Problem& problem, const ScoreTerms& terms);
Problem with_mask(const Problem& problem, const std::optional<Mask>& mask);
/// With what is not quantised cast to `dtype`.
Problem with_dtype(const Problem& problem, DType dtype);
/// With the dense ones of q, k and v without gaps, and in this order of axes, the outermost first.
Problem with_packed_inputs(const Problem& problem, const std::vector<int>& order);
/// With a copy of its KV head for each query head. The axes keep their order in memory, their gaps and alignment.
Problem with_repeated_kv_heads(const Problem& problem);

}  // namespace attnparity::inline call

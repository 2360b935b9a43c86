#pragma once

#include <optional>
#include <vector>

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

/// Whether memory that is no element of the view lies between its elements.
bool has_gaps(const Tensor& view);
/// The axes, from the largest stride to the smallest.
std::vector<int> memory_order(const Tensor& view);
/// A copy without gaps, whose axes lie in memory in `order`.
Tensor packed(const Tensor& values, const std::vector<int>& order);

enum class Gaps { kept, zeroed };
/// `values`, broadcast and rounded, in new memory with the strides and alignment of `view`. Where the view's elements
/// share memory and the values differ there, the result is contiguous instead.
Tensor stored_like(const Tensor& view, const Tensor& values, Gaps gaps = Gaps::kept);

}  // namespace attnparity::inline call

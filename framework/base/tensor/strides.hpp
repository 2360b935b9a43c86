#pragma once

#include <vector>

#include "framework/base/tensor/tensor.hpp"

// How a view lies in memory, and copies that lie likewise.
namespace attnparity::inline base {

/// Whether memory that is no element of the view lies between its elements.
bool has_gaps(const Tensor& view);
/// The axes, from the largest stride to the smallest.
std::vector<int> memory_order(const Tensor& view);
/// The axes that undo permuted(order).
std::vector<int> inverse_order(const std::vector<int>& order);
/// Zeros in new memory, whose first element has the alignment of `like`'s.
Tensor aligned_like(const Tensor& like, const Dims& shape, const Dims& strides);
/// A copy without gaps, whose axes lie in memory in `order`.
Tensor packed(const Tensor& values, const std::vector<int>& order);

enum class Gaps { kept, zeroed };
/// `values`, broadcast and rounded, in new memory with the strides and alignment of `view`. Where the view's elements
/// share memory and the values differ there, the result is contiguous instead.
Tensor stored_like(const Tensor& view, const Tensor& values, Gaps gaps = Gaps::kept);

}  // namespace attnparity::inline base

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "framework/call/dump/settings.hpp"
#include "framework/call/problem/problem.hpp"

namespace attnparity::inline call {

/// A file's mask as a view that broadcasts to (batch, heads, Lq, Lk). `axes` names its own with some of the letters
/// "bhqk"; without them its shape must tell. Adds to `doubts`, or throws InputError, where that could mean two things.
Tensor with_mask_axes(const NamedTensor& mask, const MaskShape& shape, const std::optional<std::string>& axes,
                      Doubts& doubts);

/// The views of `tensor` with 4 axes that could be a mask of `shape`: by broadcasting, and with the batch first.
std::vector<Tensor> views_as_mask(const Tensor& tensor, const MaskShape& shape);

/// Whether it is floating-point, and holds 1, and nothing but 0 beside it.
bool holds_zeros_and_ones(const Tensor& tensor);

/// An additive term with -inf for each entry at or below `threshold`, or below what its dtype rounds that to.
Tensor masked_at(const Tensor& term, double threshold);

/// A row that sees only keys to which the problem's bias adds a large negative number.
struct FinitelyMaskedRow {
  Dims index;
  double largest_term;
};
std::optional<FinitelyMaskedRow> finitely_masked_row(const Problem& problem);

}  // namespace attnparity::inline call

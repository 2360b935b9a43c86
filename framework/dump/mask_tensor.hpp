#pragma once

#include <optional>
#include <string>
#include <vector>

#include "framework/dump/layers.hpp"
#include "framework/problem/problem.hpp"

namespace attnparity {

/// A file's mask as a view that broadcasts to (batch, heads, Lq, Lk). `axes` names its own with some of the letters
/// "bhqk"; without them its shape must tell. Adds to `doubts`, or throws InputError, where that could mean two things.
Tensor with_mask_axes(const NamedTensor& mask, const MaskShape& shape, const std::optional<std::string>& axes,
                      std::vector<std::string>& doubts);

/// An additive term with -inf for each entry at or below `threshold`, or below what its dtype rounds that to.
Tensor masked_at(const Tensor& term, double threshold);

/// Says so, if a row sees only keys to which the problem's bias adds a large negative number.
std::optional<std::string> finite_mask_note(const Problem& problem);

}  // namespace attnparity

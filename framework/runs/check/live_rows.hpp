#pragma once

#include <functional>

#include "framework/call/problem/problem.hpp"

// Kernels differ by convention in the rows that see no key, so those rows are left out wherever two are compared.

namespace attnparity::inline runs {

/// Just above -1e4 as bf16 stores it, the mildest stand-in for -inf that is in use.
inline constexpr double hiding_bias = -9e3;

/// The problem's mask, without the keys that a large negative bias hides in effect, such as -1e4.
Mask effective_mask(const Problem& problem);

/// Boolean [B, H, Lq, 1]: whether a query sees any key.
Tensor live_rows(const Mask& mask);

/// `mask` on the rows that `rows` marks.
Mask on_rows(const Mask& mask, const Tensor& rows);

/// A copy of `out` [B, H, Lq, Dv], with 0 in the rows for which `is_empty(b, h, q_idx)`.
Tensor with_rows_zeroed(const Tensor& out, const std::function<bool(Index, Index, Index)>& is_empty);

}  // namespace attnparity::inline runs

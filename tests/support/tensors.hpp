#pragma once

#include <cstdint>
#include <optional>

#include "framework/call/problem/problem.hpp"

namespace attnparity::testing {

/// Seeded normal values, rounded to `dtype`.
Tensor normal_tensor(DType dtype, const Dims& shape, std::uint64_t seed, double deviation = 1, double mean = 0);

/// A copy, rounded to the same dtype.
Tensor multiplied(const Tensor& tensor, double factor);
inline void multiply_in_place(const Tensor& view, double factor) { view.assign(multiplied(view, factor)); }

/// Unit-normal q, k and v.
Problem normal_problem(DType dtype, const Shape& shape, std::uint64_t seed, const std::optional<Mask>& mask = {},
                       const ScoreTerms& terms = {});

}  // namespace attnparity::testing

#pragma once

#include <span>

#include "framework/base/tensor/tensor.hpp"

// Products of a vector with the rows of one head, [1, 1, rows, dim], read as they are stored: in bf16, fp16, fp32 or
// fp64, with adjacent channels.
namespace attnparity::inline base {

/// dots[j] = x . row j, in fp64.
void dot_rows(const Tensor& head, std::span<const double> x, std::span<double> dots);

/// sum = the sum of weights[j] x row (first + j), without the rows whose weight is 0. With `in_fp32`, runs of rows are
/// summed in that type, which is faster, and weights below 2^-80 are 0.
void sum_rows(const Tensor& head, Index first, std::span<const double> weights, std::span<double> sum, bool in_fp32);

}  // namespace attnparity::inline base

#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "framework/base/tensor/tensor.hpp"

namespace attnparity::inline call {

/// Every element of a boolean or integer tensor, in row-major order. Exact, where Tensor::values rounds past 2^53.
inline std::vector<Index> integer_values(const Tensor& tensor) {
  std::vector<Index> values(tensor.numel());
  Tensor(nullptr, values.data(), DType::i64, tensor.shape(), row_major_strides(tensor.shape())).assign(tensor);
  return values;
}

inline Tensor integer_list(const std::vector<Index>& entries) {
  Tensor list = Tensor::zeros(DType::i64, {std::ssize(entries)});
  std::ranges::copy(entries, list.data<Index>());
  return list;
}

/// Where runs of these lengths start when they lie end to end, and where the last ends.
inline Tensor offsets_of(const std::vector<Index>& lengths) {
  Tensor offsets = Tensor::zeros(DType::i64, {std::ssize(lengths) + 1});
  std::partial_sum(lengths.begin(), lengths.end(), offsets.data<Index>() + 1);
  return offsets;
}

}  // namespace attnparity::inline call

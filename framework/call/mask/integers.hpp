#pragma once

#include <vector>

#include "framework/base/tensor/tensor.hpp"

namespace attnparity::inline call {

/// Every element of a boolean or integer tensor, in row-major order. Exact, where Tensor::values rounds past 2^53.
inline std::vector<Index> integer_values(const Tensor& tensor) {
  std::vector<Index> values(tensor.numel());
  Tensor(nullptr, values.data(), DType::i64, tensor.shape(), row_major_strides(tensor.shape())).assign(tensor);
  return values;
}

}  // namespace attnparity::inline call

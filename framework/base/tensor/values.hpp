#pragma once

#include <algorithm>
#include <vector>

#include "framework/base/tensor/tensor.hpp"

// For tensors of at most 4 axes. An element that is broadcast is visited, and copied, once.

namespace attnparity::inline base {

/// Calls visit(row) with the values of each row, until it returns false. Returns whether it never did.
template <class Visitor>
bool every_row(const Tensor& tensor, Visitor visit) {
  Tensor stored = tensor.unbroadcast();
  while (stored.rank() < 4) stored = stored.unsqueezed(0);
  std::vector<double> row(stored.size(3));
  for (Index i = 0; i < stored.size(0); ++i) {
    for (Index j = 0; j < stored.size(1); ++j) {
      for (Index k = 0; k < stored.size(2); ++k) {
        stored.read({i, j, k}, row);
        if (!visit(row)) return false;
      }
    }
  }
  return true;
}

template <class Predicate>
bool every_value(const Tensor& tensor, Predicate holds) {
  return every_row(tensor, [&](const std::vector<double>& row) { return std::ranges::all_of(row, holds); });
}

/// A tensor of `dtype` that holds change(x) for each x.
template <class Function>
Tensor with_each_value(const Tensor& tensor, DType dtype, Function change) {
  const Tensor changed = Tensor::zeros(dtype, tensor.unbroadcast().shape());
  const Tensor flat = changed.reshaped({changed.numel()});
  Index next = 0;
  every_row(tensor, [&](std::vector<double>& row) {
    std::ranges::transform(row, row.begin(), change);
    flat.write({next}, row);
    next += std::ssize(row);
    return true;
  });
  return changed.broadcast_to(tensor.shape());
}

}  // namespace attnparity::inline base

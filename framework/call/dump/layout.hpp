#pragma once

#include <array>
#include <string_view>

#include "framework/base/tensor/tensor.hpp"

namespace attnparity::inline call {

/// An order of the axes batch, heads, sequence and head dim.
struct Layout {
  std::string_view name;
  std::array<int, 3> axes;  ///< Where batch, heads and sequence lie. The head dim is always last.

  /// A view in the order (batch, heads, sequence), then the head dim if `tensor` has 4 axes rather than 3.
  Tensor to_bhsd(const Tensor& tensor) const;
  /// The shape, in this layout, of a tensor whose bhsd shape is `shape`.
  Dims stored_dims(const Dims& shape) const;
  /// Whether `stored` is stored_dims(shape), or that without a batch of 1 and then a lone head, or with the heads
  /// merged into the axis beside them: (batch * heads, length, dim), (batch, length, heads * dim).
  bool can_store(const Dims& shape, const Dims& stored) const;
  /// Whether both put the elements of a tensor whose bhsd shape is `shape` in one order.
  bool orders_alike(const Layout& other, const Dims& shape) const;

  bool operator==(const Layout&) const = default;
};

/// The first is the default.
inline constexpr std::array<Layout, 3> layouts{{{"bhsd", {0, 1, 2}}, {"bshd", {0, 2, 1}}, {"sbhd", {1, 2, 0}}}};

/// `tensor` with one axis for all that come before its last `inner_rank`, which must broadcast to `batch`, as the
/// leading axes of PyTorch's SDPA do. It has size 1 if they all have. Throws InputError, which calls it `name`.
Tensor with_one_batch_axis(std::string_view name, const Tensor& tensor, const Dims& batch, int inner_rank);

/// A view without that axis, which has size 1.
Tensor without_axis(const Tensor& tensor, int axis);

/// Also takes the names without a batch axis: hsd, and shd or thd. Throws InputError.
Layout parse_layout(std::string_view text);

}  // namespace attnparity::inline call

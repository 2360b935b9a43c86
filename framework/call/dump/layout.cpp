#include "framework/call/dump/layout.hpp"

#include <fmt/format.h>

#include <utility>

#include "framework/base/core/error.hpp"
#include "framework/base/core/names.hpp"
#include "framework/base/core/words.hpp"

namespace attnparity::inline call {

Tensor Layout::to_bhsd(const Tensor& tensor) const {
  std::vector<int> order(axes.begin(), axes.end());
  if (tensor.rank() == 4) order.push_back(3);
  return tensor.permuted(order);
}

Dims Layout::stored_dims(const Dims& shape) const {
  Dims stored = shape;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) stored[axes[axis]] = shape[axis];
  return stored;
}

bool Layout::can_store(const Dims& shape, const Dims& stored) const {
  const Dims whole = stored_dims(shape);
  const bool heads_beside_dim = axes[1] == 2;
  const Dims merged =
      heads_beside_dim ? Dims{whole[0], whole[1], whole[2] * whole[3]} : Dims{whole[0] * whole[1], whole[2], whole[3]};
  if (stored == whole || stored == merged) return true;
  if (shape[0] != 1) return false;
  if (heads_beside_dim) return stored == Dims{shape[2], shape[1], shape[3]} || stored == Dims{shape[2], merged[2]};
  return shape[1] == 1 && stored == Dims{shape[2], shape[3]};
}

bool Layout::orders_alike(const Layout& other, const Dims& shape) const {
  for (const auto& [a, b] : {std::pair{0, 1}, {0, 2}, {1, 2}}) {
    if (shape[a] > 1 && shape[b] > 1 && (axes[a] < axes[b]) != (other.axes[a] < other.axes[b])) return false;
  }
  return true;
}

Tensor with_one_batch_axis(std::string_view name, const Tensor& tensor, const Dims& batch, int inner_rank) {
  if (tensor.rank() <= inner_rank) return tensor;
  const auto after = [&](Dims leading, const Tensor& view) {
    leading.insert(leading.end(), view.shape().end() - inner_rank, view.shape().end());
    return leading;
  };
  if (!tensor.broadcasts_to(after(batch, tensor))) {
    throw InputError(fmt::format("{} must begin with axes that broadcast to the batch {}, got shape {}", name,
                                 format_dims(batch), format_dims(tensor.shape())));
  }
  const Tensor stored = tensor.unbroadcast();
  const bool is_shared = element_count(after({}, tensor)) == tensor.numel();
  const Index size = is_shared ? 1 : element_count(batch);
  const Tensor whole = is_shared ? stored : stored.broadcast_to(after(batch, stored));
  return whole.reshaped(after({size}, stored)).broadcast_to(after({size}, tensor));
}

Tensor without_axis(const Tensor& tensor, int axis) {
  Dims shape = tensor.shape();
  Dims strides = tensor.strides();
  shape.erase(shape.begin() + axis);
  strides.erase(strides.begin() + axis);
  return {std::make_shared<Tensor>(tensor), tensor.bytes(), tensor.dtype(), shape, strides};
}

Layout parse_layout(std::string_view text) {
  std::string name = lower_case(std::string(text));
  if (name == "hsd") name = "bhsd";
  if (name == "shd" || name == "thd") name = "bshd";
  return find_named("layout", name, layouts, &Layout::name);
}

}  // namespace attnparity::inline call

#include "scenarios/strides.hpp"

#include <limits>
#include <utility>

namespace attnparity {
namespace {

constexpr int length_axis = 2;
constexpr int dim_axis = 3;

/// A tensor of NaN whose axes lie in memory in the strides's order.
Tensor buffer(DType dtype, const Dims& shape, const Strides& strides) {
  std::vector<int> order{0, 1, length_axis, dim_axis};
  if (strides.view == View::transposed) std::swap(order[length_axis], order[dim_axis]);
  const Dims in_memory = strides.layout.stored_dims({shape[0], shape[1], shape[order[2]], shape[order[3]]});
  const Tensor memory = Tensor::full(dtype, in_memory, std::numeric_limits<double>::quiet_NaN());
  return strides.layout.to_bhsd(memory).permuted(order);
}

Tensor empty_view(DType dtype, const Dims& shape, const Strides& strides) {
  constexpr Index unused_slots = 128;  // As many as the largest common tile could reach.
  const Index length = shape[length_axis];
  const Index dim = shape[dim_axis];
  if (strides.view == View::sliced) {
    return buffer(dtype, {shape[0], shape[1], 2 * length, dim + 3}, strides)
        .sliced(length_axis, 0, 2 * length, 2)
        .sliced(dim_axis, 1, 1 + dim);
  }
  if (strides.view == View::fused) {
    return buffer(dtype, {shape[0], shape[1], length, 3 * dim}, strides).sliced(dim_axis, dim, 2 * dim);
  }
  const Index slots = length + (strides.view == View::padded ? unused_slots : 0);
  return buffer(dtype, {shape[0], shape[1], slots, dim}, strides).sliced(length_axis, 0, length);
}

Tensor first_head_repeated(const Tensor& tensor) {
  return tensor.sliced(0, 0, 1).sliced(1, 0, 1).broadcast_to(tensor.shape());
}

}  // namespace

Tensor store(const std::string& operand, const Tensor& values, const Strides& strides) {
  if (strides == Strides{} || !strides.operands.contains(operand)) return values;
  Tensor view = empty_view(values.dtype(), values.shape(), strides);
  view.assign(values);
  return strides.view == View::broadcast && (operand == "k" || operand == "v") ? first_head_repeated(view) : view;
}

}  // namespace attnparity

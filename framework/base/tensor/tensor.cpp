#include "framework/base/tensor/tensor.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "framework/base/core/allocation.hpp"
#include "framework/base/core/error.hpp"
#include "framework/base/core/interruption.hpp"
#include "framework/base/tensor/elements.hpp"

namespace attnparity::inline base {
namespace {

Index item_bytes(const Tensor& tensor) { return static_cast<Index>(size_bytes(tensor.dtype())); }

/// Calls visit(address in a, address in b) for each run along the last axis of two tensors of one shape, not empty.
template <class Visitor>
void for_each_run(const Tensor& a, const Tensor& b, Visitor visit) {
  const int outer_axes = std::max(a.rank() - 1, 0);
  Dims index(outer_axes, 0);
  for (int carry = 0; carry >= 0;) {
    throw_if_interrupted();
    Index in_a = 0;
    Index in_b = 0;
    for (int axis = 0; axis < outer_axes; ++axis) {
      in_a += index[axis] * a.stride(axis);
      in_b += index[axis] * b.stride(axis);
    }
    visit(a.bytes() + in_a * item_bytes(a), b.bytes() + in_b * item_bytes(b));
    for (carry = outer_axes - 1; carry >= 0 && ++index[carry] == a.size(carry); --carry) index[carry] = 0;
  }
}

Index run_length(const Tensor& tensor) { return tensor.rank() == 0 ? 1 : tensor.shape().back(); }
Index run_stride(const Tensor& tensor) { return tensor.rank() == 0 ? 1 : tensor.strides().back(); }

/// Between runs along the last axis of two tensors of one dtype, which start at those addresses.
void copy_run(const Tensor& target, std::byte* to, const Tensor& source, const std::byte* from) {
  const Index length = run_length(target);
  const Index item = item_bytes(target);
  const Index to_stride = run_stride(target);
  const Index from_stride = run_stride(source);
  if (to_stride == 1 && from_stride == 1) {
    std::memcpy(to, from, length * item);
  } else {
    for (Index i = 0; i < length; ++i) std::memcpy(to + i * to_stride * item, from + i * from_stride * item, item);
  }
}

}  // namespace

Index element_count(const Dims& shape) {
  constexpr Index most_elements = Index{1} << 59;  // So that the size in bytes fits too.
  Index count = 1;
  for (const Index size : shape) {
    if (size < 0 || __builtin_mul_overflow(count, std::max<Index>(size, 1), &count) || count > most_elements) {
      throw InputError(fmt::format("shape {} is negative or too large", format_dims(shape)));
    }
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : count;
}

Dims row_major_strides(const Dims& shape) {
  Dims strides(shape.size(), 1);
  for (auto axis = std::ssize(shape) - 2; axis >= 0; --axis) strides[axis] = strides[axis + 1] * shape[axis + 1];
  return strides;
}

std::string format_dims(const Dims& dims) { return fmt::format("[{}]", fmt::join(dims, ", ")); }

Tensor::Tensor(std::shared_ptr<const void> owner, void* data, DType dtype, Dims shape, Dims strides_elems)
    : owner_(std::move(owner)),
      data_(static_cast<std::byte*>(data)),
      dtype_(dtype),
      shape_(std::move(shape)),
      strides_(std::move(strides_elems)) {}

Tensor Tensor::allocated(DType dtype, const Dims& shape, Contents contents) {
  void* data = allocate_bulk(std::max<Index>(element_count(shape), 1), size_bytes(dtype), contents);
  return {std::shared_ptr<void>(data, std::free), data, dtype, shape, row_major_strides(shape)};
}

Tensor Tensor::zeros(DType dtype, const Dims& shape) { return allocated(dtype, shape, Contents::zeros); }

Tensor Tensor::sparse_zeros(DType dtype, const Dims& shape) {
  constexpr std::size_t least_mapped_bytes = 1 << 18;
  const std::size_t bytes = element_count(shape) * size_bytes(dtype);
  if (bytes < least_mapped_bytes) return zeros(dtype, shape);
  const std::shared_ptr<void> memory = reserve_zeroed(bytes);
  return {memory, memory.get(), dtype, shape, row_major_strides(shape)};
}

Tensor Tensor::full(DType dtype, const Dims& shape, double value) {
  return from_values(dtype, {}, {&value, 1}).broadcast_to(shape).clone();
}

Tensor Tensor::from_values(DType dtype, const Dims& shape, std::span<const double> values) {
  if (element_count(shape) != std::ssize(values)) {
    throw InputError(fmt::format("{} values do not fill shape {}", values.size(), format_dims(shape)));
  }
  Tensor tensor = zeros(dtype, shape);
  store_elements(dtype, tensor.data_, 1, values);
  return tensor;
}

bool Tensor::is_contiguous() const {
  Index expected = 1;
  for (int axis = rank() - 1; axis >= 0; expected *= size(axis--)) {
    if (size(axis) != 1 && stride(axis) != expected) return false;
  }
  return true;
}

Tensor::Extent Tensor::extent() const {
  if (numel() == 0) return {0, 0};
  Extent extent{0, 1};
  for (int axis = 0; axis < rank(); ++axis) {
    (stride(axis) < 0 ? extent.begin_elems : extent.end_elems) += (size(axis) - 1) * stride(axis);
  }
  return extent;
}

Index Tensor::offset_elems(std::initializer_list<Index> index) const {
  Index offset = 0;
  int axis = 0;
  for (const Index position : index) offset += position * strides_[axis++];
  return offset;
}

double Tensor::at(std::initializer_list<Index> index) const {
  double value = 0;
  read(index, {&value, 1});
  return value;
}

void Tensor::set(std::initializer_list<Index> index, double value) const { write(index, {&value, 1}); }

void Tensor::read(std::initializer_list<Index> index, std::span<double> values) const {
  throw_if_interrupted();
  load_elements(dtype_, data_ + offset_elems(index) * item_bytes(*this), run_stride(*this), values);
}

void Tensor::write(std::initializer_list<Index> index, std::span<const double> values) const {
  throw_if_interrupted();
  store_elements(dtype_, data_ + offset_elems(index) * item_bytes(*this), run_stride(*this), values);
}

std::vector<double> Tensor::values() const {
  std::vector<double> values(numel());
  Tensor(nullptr, values.data(), DType::fp64, shape_, row_major_strides(shape_)).assign(*this);
  return values;
}

void Tensor::assign(const Tensor& source) const {
  if (source.shape_ != shape_) {
    throw InputError(fmt::format("cannot fill shape {} from {}", format_dims(shape_), format_dims(source.shape_)));
  }
  if (numel() == 0) return;  // Its last axis may still be too long to buffer.
  std::vector<double> run(source.dtype_ == dtype_ ? 0 : run_length(*this));
  for_each_run(*this, source, [&](std::byte* to, const std::byte* from) {
    if (source.dtype_ == dtype_) return copy_run(*this, to, source, from);
    load_elements(source.dtype_, from, run_stride(source), run);
    store_elements(dtype_, to, run_stride(*this), run);
  });
}

void Tensor::assign_row(std::initializer_list<Index> index, const Tensor& source,
                        std::initializer_list<Index> source_index) const {
  const Index item = item_bytes(*this);
  copy_run(*this, data_ + offset_elems(index) * item, source, source.data_ + source.offset_elems(source_index) * item);
}

Tensor Tensor::permuted(const std::vector<int>& axes) const {
  Tensor view = *this;
  for (int axis = 0; axis < rank(); ++axis) {
    view.shape_[axis] = size(axes[axis]);
    view.strides_[axis] = stride(axes[axis]);
  }
  return view;
}

Tensor Tensor::sliced(int axis, Index begin, Index end, Index step) const {
  Tensor view = *this;
  view.data_ += begin * stride(axis) * item_bytes(*this);
  view.shape_[axis] = ceil_div(end - begin, step);
  view.strides_[axis] *= step;
  return view;
}

Tensor Tensor::unsqueezed(int axis) const {
  Tensor view = *this;
  view.shape_.insert(view.shape_.begin() + axis, 1);
  view.strides_.insert(view.strides_.begin() + axis, 0);
  return view;
}

bool Tensor::broadcasts_to(const Dims& shape) const {
  return shape_.size() <= shape.size() && std::equal(shape_.rbegin(), shape_.rend(), shape.rbegin(),
                                                     [](Index own, Index wanted) { return own == 1 || own == wanted; });
}

Tensor Tensor::broadcast_to(const Dims& shape) const {
  if (!broadcasts_to(shape)) {
    throw InputError(fmt::format("shape {} does not broadcast to {}", format_dims(shape_), format_dims(shape)));
  }
  Dims strides(shape.size(), 0);
  const auto added = shape.size() - shape_.size();
  for (int axis = 0; axis < rank(); ++axis) strides[added + axis] = size(axis) == 1 ? 0 : stride(axis);
  return {owner_, data_, dtype_, shape, strides};
}

Tensor Tensor::unbroadcast() const {
  Tensor view = *this;
  for (int axis = 0; axis < rank(); ++axis) {
    if (stride(axis) == 0) view.shape_[axis] = std::min<Index>(size(axis), 1);
  }
  return view;
}

Tensor Tensor::contiguous() const { return is_contiguous() ? *this : clone(); }

Tensor Tensor::reshaped(const Dims& shape) const {
  if (element_count(shape) != numel()) {
    throw InputError(fmt::format("cannot reshape {} to {}", format_dims(shape_), format_dims(shape)));
  }
  const Tensor dense = contiguous();
  return {dense.owner_, dense.data_, dtype_, shape, row_major_strides(shape)};
}

Tensor Tensor::to(DType dtype) const {
  if (dtype == dtype_) return *this;
  Tensor converted = zeros(dtype, shape_);
  converted.assign(*this);
  return converted;
}

Tensor Tensor::clone() const {
  Tensor copy = zeros(dtype_, shape_);
  copy.assign(*this);
  return copy;
}

bool bit_identical(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  return a.numel() == 0 || std::memcmp(a.contiguous().bytes(), b.contiguous().bytes(), a.numel() * item_bytes(a)) == 0;
}

}  // namespace attnparity::inline base

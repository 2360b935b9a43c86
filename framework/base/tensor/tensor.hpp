#pragma once

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "framework/base/core/index.hpp"
#include "framework/base/numeric/dtype.hpp"

namespace attnparity::inline base {

using Dims = std::vector<Index>;
enum class Contents;

/// The product of `shape`. Throws InputError if a size is negative or the product overflows.
Index element_count(const Dims& shape);
Dims row_major_strides(const Dims& shape);
/// "[1, 14, 145, 64]".
std::string format_dims(const Dims& dims);

/// A strided view of host memory, which it keeps alive. Copies and views share that memory. Strides count
/// elements, and may be zero or negative. Values cross the interface as doubles, and are rounded once when stored.
class Tensor {
 public:
  Tensor() = default;
  /// A view of memory that `owner` keeps alive; `data` is the address of element (0, ..., 0).
  Tensor(std::shared_ptr<const void> owner, void* data, DType dtype, Dims shape, Dims strides_elems);

  static Tensor allocated(DType dtype, const Dims& shape, Contents contents);
  static Tensor zeros(DType dtype, const Dims& shape);
  /// Zeros that take memory only where they are written, however many they are.
  static Tensor sparse_zeros(DType dtype, const Dims& shape);
  static Tensor full(DType dtype, const Dims& shape, double value);
  /// `values` are in row-major order.
  static Tensor from_values(DType dtype, const Dims& shape, std::span<const double> values);

  DType dtype() const { return dtype_; }
  const Dims& shape() const { return shape_; }
  const Dims& strides() const { return strides_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  Index size(int axis) const { return shape_[axis]; }
  Index stride(int axis) const { return strides_[axis]; }
  Index numel() const { return element_count(shape_); }
  bool is_contiguous() const;

  /// The address of element (0, ..., 0).
  std::byte* bytes() const { return data_; }
  template <class T>
  T* data() const {
    return reinterpret_cast<T*>(data_);
  }

  /// The lowest and one past the highest offset from bytes() that the view reaches.
  struct Extent {
    Index begin_elems;
    Index end_elems;
  };
  Extent extent() const;

  /// Where `index` lies; axes left out at its end count as 0. Bounds are not checked, here or below.
  Index offset_elems(std::initializer_list<Index> index) const;
  double at(std::initializer_list<Index> index) const;
  void set(std::initializer_list<Index> index, double value) const;
  /// A run along the last axis, from `index` on.
  void read(std::initializer_list<Index> index, std::span<double> values) const;
  void write(std::initializer_list<Index> index, std::span<const double> values) const;
  /// Every element, in row-major order.
  std::vector<double> values() const;
  /// Fills this view from a tensor of the same shape; bit for bit if the dtypes are equal.
  void assign(const Tensor& source) const;
  /// The same for one whole run along the last axis, from a tensor of the same dtype.
  void assign_row(std::initializer_list<Index> index, const Tensor& source,
                  std::initializer_list<Index> source_index) const;

  Tensor permuted(const std::vector<int>& axes) const;
  Tensor sliced(int axis, Index begin, Index end, Index step = 1) const;
  Tensor unsqueezed(int axis) const;
  /// By NumPy's rules, with stride 0.
  bool broadcasts_to(const Dims& shape) const;
  Tensor broadcast_to(const Dims& shape) const;
  /// The smallest view that broadcasts to this one: each axis of stride 0 has size 1.
  Tensor unbroadcast() const;
  /// These three copy only where they must.
  Tensor contiguous() const;
  Tensor reshaped(const Dims& shape) const;
  Tensor to(DType dtype) const;
  /// Always a new, contiguous tensor.
  Tensor clone() const;

 private:
  std::shared_ptr<const void> owner_;
  std::byte* data_ = nullptr;
  DType dtype_ = DType::fp32;
  Dims shape_{0};
  Dims strides_{1};
};

/// The same dtype, shape and bits, whatever the strides.
bool bit_identical(const Tensor& a, const Tensor& b);

}  // namespace attnparity::inline base

#pragma once

#include <algorithm>
#include <span>

#include "reference/packed_head.hpp"

namespace attnparity {

/// A matrix that keeps its memory from one use to the next.
template <class T>
class Scratch {
 public:
  /// The contents are left undefined.
  void reshape(Index rows, Index cols) {
    const Index stride = padded_stride<T>(cols);
    if (std::ssize(data_) < rows * stride) data_.resize(rows * stride);
    view_ = {data_.data(), rows, cols, stride};
  }
  void clear(Index rows, Index cols) {
    reshape(rows, cols);
    std::fill_n(data_.data(), rows * view_.stride_elems, T{0});
  }

  MatrixView<T> view() const { return view_; }
  /// Columns [position * chunk_keys, (position + 1) * chunk_keys).
  MatrixView<T> chunk(Index position) const { return view_.block(0, position * chunk_keys, view_.rows, chunk_keys); }
  T* row(Index i) const { return view_.row(i); }
  std::span<T> span(Index i) const { return {row(i), static_cast<std::size_t>(view_.cols)}; }

 private:
  AlignedVector<T> data_;
  MatrixView<T> view_{};
};

}  // namespace attnparity

#pragma once

#include "framework/base/core/index.hpp"

namespace attnparity::inline base {

/// A row-major matrix that someone else owns.
template <class T>
struct MatrixView {
  T* data;
  Index rows;
  Index cols;
  Index stride_elems;

  T* row(Index i) const { return data + i * stride_elems; }
  MatrixView block(Index first_row, Index first_col, Index row_count, Index col_count) const {
    return {row(first_row) + first_col, row_count, col_count, stride_elems};
  }
  operator MatrixView<const T>() const { return {data, rows, cols, stride_elems}; }
};

/// c = a b, on every thread. Each element is one chain of FMAs in the order of the inner index, so its bits do not
/// depend on the thread count or, among CPUs that have FMA, on the vector width.
void multiply(MatrixView<const double> a, MatrixView<const double> b, MatrixView<double> c);

// The products below are meant for a walk along a long matrix, and fetch what follows b in memory into the cache
// as they go.

/// What is taken of each element of b.
enum class Form { plain, squared, absolute };

/// c += a b on the calling thread, with the same chains, for operands that fit in its cache.
void multiply_add(MatrixView<const double> a, MatrixView<const double> b, MatrixView<double> c);
void multiply_add(MatrixView<const float> a, MatrixView<const float> b, MatrixView<float> c, Form form = Form::plain);
/// c += a' b, likewise.
void multiply_add_transposed(MatrixView<const double> a, MatrixView<const double> b, MatrixView<double> c);
void multiply_add_transposed(MatrixView<const float> a, MatrixView<const float> b, MatrixView<float> c,
                             Form form = Form::plain);
/// c = a b, likewise.
void multiply_small(MatrixView<const double> a, MatrixView<const double> b, MatrixView<double> c);
void multiply_small(MatrixView<const float> a, MatrixView<const float> b, MatrixView<float> c);

/// to = from'.
void transpose(MatrixView<const double> from, MatrixView<double> to);
void transpose(MatrixView<const float> from, MatrixView<float> to);

/// A cache line more than `cols`, so that rows whose length is a power of two do not compete for the same cache sets.
template <class T>
constexpr Index padded_stride(Index cols) {
  return cols + 64 / Index{sizeof(T)};
}

}  // namespace attnparity::inline base

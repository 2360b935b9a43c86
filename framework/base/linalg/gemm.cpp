#include "framework/base/linalg/gemm.hpp"

#include <algorithm>
#include <cstdint>

#include "framework/base/core/parallel.hpp"
#include "framework/base/linalg/aligned.hpp"
#include "framework/base/linalg/prefetch.hpp"
#include "framework/base/linalg/simd_targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "framework/base/linalg/gemm.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace attnparity::inline base::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
struct Product {
  MatrixView<const T> a;
  MatrixView<const T> b;
  MatrixView<T> c;
  bool add;
  Index a_row_stride;
  Index a_inner_stride;
};

template <Form form, class V>
HWY_INLINE V in_form(V x) {
  return form == Form::squared ? hn::Mul(x, x) : form == Form::absolute ? hn::Abs(x) : x;
}

/// Rows x Vectors sums, held in registers over the whole inner index. It fetches from `ahead` on, at a pace that
/// covers as many bytes as b has in a product of 32 rows.
template <Form form, int Rows, int Vectors, class D, class T>
HWY_NOINLINE void block(D d, const Product<T>& product, Index row, Index col, std::uintptr_t& ahead) {
  const auto [a, b, c, add, a_row_stride, a_inner_stride] = product;
  const auto lanes = static_cast<Index>(hn::Lanes(d));
  hn::Vec<D> sums[Rows][Vectors];
#pragma GCC unroll 8
  for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 8
    for (int j = 0; j < Vectors; ++j) sums[i][j] = add ? hn::LoadU(d, c.row(row + i) + col + j * lanes) : hn::Zero(d);
  }
  const T* left = a.data + row * a_row_stride;
  const T* right_row = b.data + col;
  std::uintptr_t next = ahead;
#pragma GCC unroll 4
  for (Index k = b.rows; k > 0; --k, left += a_inner_stride, right_row += b.stride_elems) {
    prefetch(next);
    next += Vectors * lanes * sizeof(T) * Rows / 32;
    hn::Vec<D> right[Vectors];
#pragma GCC unroll 8
    for (int j = 0; j < Vectors; ++j) right[j] = in_form<form>(hn::LoadU(d, right_row + j * lanes));
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) {
      const auto x = hn::Set(d, left[i * a_row_stride]);
#pragma GCC unroll 8
      for (int j = 0; j < Vectors; ++j) sums[i][j] = hn::MulAdd(x, right[j], sums[i][j]);
    }
  }
  ahead = next;
#pragma GCC unroll 8
  for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 8
    for (int j = 0; j < Vectors; ++j) hn::StoreU(sums[i][j], d, c.row(row + i) + col + j * lanes);
  }
}

/// Every row of as many groups of `Vectors` vectors as fit from `col` on. Returns the first column left.
template <Form form, int Vectors, class D, class T>
Index columns(D d, const Product<T>& product, Index col) {
  const auto width = static_cast<Index>(Vectors * hn::Lanes(d));
  const Index rows = product.c.rows;
  auto ahead = reinterpret_cast<std::uintptr_t>(product.b.data) + product.b.rows * product.b.stride_elems * sizeof(T);
  for (; col + width <= product.c.cols; col += width) {
    Index row = 0;
    if constexpr (Vectors <= 4) {
      for (; row + 6 <= rows && rows - row != 8; row += 6) block<form, 6, Vectors>(d, product, row, col, ahead);
      for (; row + 4 <= rows; row += 4) block<form, 4, Vectors>(d, product, row, col, ahead);
      for (; row + 3 <= rows; row += 3) block<form, 3, Vectors>(d, product, row, col, ahead);
    }
    for (; row < rows; ++row) block<form, 1, Vectors>(d, product, row, col, ahead);
  }
  return col;
}

template <Form form, class T>
void compute(const Product<T>& product) {
  constexpr int widest = HWY_TARGET == HWY_AVX3 ? 4 : 2;  // 6 rows of these fill 24 of 32 registers, or 12 of 16.
  // It takes 8 sums to hide the latency of an FMA.
  Index col = product.c.rows < 3 ? columns<form, 8>(hn::ScalableTag<T>(), product, 0) : 0;
  col = columns<form, widest>(hn::ScalableTag<T>(), product, col);
  col = columns<form, 1>(hn::ScalableTag<T>(), product, col);
  columns<form, 1>(hn::CappedTag<T, 1>(), product, col);
}

/// In squares of one 128-bit vector a side.
template <class T>
void transpose_squares(MatrixView<const T> from, MatrixView<T> to) {
  const hn::CappedTag<T, 16 / sizeof(T)> d;
  constexpr auto side = static_cast<Index>(hn::MaxLanes(d));
  const Index rows = side > 1 ? from.rows / side * side : 0;
  const Index cols = from.cols / side * side;
#if HWY_TARGET != HWY_SCALAR
  for (Index j = 0; j < cols; j += side) {
#pragma GCC unroll 4
    for (Index i = 0; i < rows; i += side) {
      hn::Vec<decltype(d)> x[side];
#pragma GCC unroll 4
      for (Index k = 0; k < side; ++k) x[k] = hn::LoadU(d, from.row(i + k) + j);
#pragma GCC unroll 2
      for (Index done = 1; done < side; done *= 2) {
        hn::Vec<decltype(d)> mixed[side];
#pragma GCC unroll 2
        for (Index k = 0; k < side / 2; ++k) {
          mixed[2 * k] = hn::InterleaveLower(d, x[k], x[k + side / 2]);
          mixed[2 * k + 1] = hn::InterleaveUpper(d, x[k], x[k + side / 2]);
        }
#pragma GCC unroll 4
        for (Index k = 0; k < side; ++k) x[k] = mixed[k];
      }
#pragma GCC unroll 4
      for (Index k = 0; k < side; ++k) hn::StoreU(x[k], d, to.row(j + k) + i);
    }
  }
#endif
  for (Index i = 0; i < from.rows; ++i) {
    for (Index j = i < rows ? cols : 0; j < from.cols; ++j) to.row(j)[i] = from.row(i)[j];
  }
}

}  // namespace

void product_fp64(MatrixView<const double> a, MatrixView<const double> b, MatrixView<double> c, bool add,
                  bool transposed) {
  compute<Form::plain, double>({a, b, c, add, transposed ? 1 : a.stride_elems, transposed ? a.stride_elems : 1});
}

void product_fp32(MatrixView<const float> a, MatrixView<const float> b, MatrixView<float> c, bool add, bool transposed,
                  Form form) {
  const Product<float> product{a, b, c, add, transposed ? 1 : a.stride_elems, transposed ? a.stride_elems : 1};
  if (form == Form::squared) return compute<Form::squared>(product);
  form == Form::absolute ? compute<Form::absolute>(product) : compute<Form::plain>(product);
}

void transpose_fp64(MatrixView<const double> from, MatrixView<double> to) { transpose_squares(from, to); }
void transpose_fp32(MatrixView<const float> from, MatrixView<float> to) { transpose_squares(from, to); }

}  // namespace attnparity::inline base::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace attnparity::inline base {

HWY_EXPORT(product_fp64);
HWY_EXPORT(product_fp32);
HWY_EXPORT(transpose_fp64);
HWY_EXPORT(transpose_fp32);

void multiply_add(MatrixView<const double> a, MatrixView<const double> b, MatrixView<double> c) {
  HWY_DYNAMIC_DISPATCH(product_fp64)(a, b, c, true, false);
}

void multiply_add(MatrixView<const float> a, MatrixView<const float> b, MatrixView<float> c, Form form) {
  HWY_DYNAMIC_DISPATCH(product_fp32)(a, b, c, true, false, form);
}

void multiply_add_transposed(MatrixView<const double> a, MatrixView<const double> b, MatrixView<double> c) {
  HWY_DYNAMIC_DISPATCH(product_fp64)(a, b, c, true, true);
}

void multiply_add_transposed(MatrixView<const float> a, MatrixView<const float> b, MatrixView<float> c, Form form) {
  HWY_DYNAMIC_DISPATCH(product_fp32)(a, b, c, true, true, form);
}

void multiply_small(MatrixView<const double> a, MatrixView<const double> b, MatrixView<double> c) {
  HWY_DYNAMIC_DISPATCH(product_fp64)(a, b, c, false, false);
}

void multiply_small(MatrixView<const float> a, MatrixView<const float> b, MatrixView<float> c) {
  HWY_DYNAMIC_DISPATCH(product_fp32)(a, b, c, false, false, Form::plain);
}

void transpose(MatrixView<const double> from, MatrixView<double> to) { HWY_DYNAMIC_DISPATCH(transpose_fp64)(from, to); }
void transpose(MatrixView<const float> from, MatrixView<float> to) { HWY_DYNAMIC_DISPATCH(transpose_fp32)(from, to); }

void multiply(MatrixView<const double> a, MatrixView<const double> b, MatrixView<double> c) {
  // A task owns a block of c. It copies b a panel at a time, to have it contiguous and in the first-level cache.
  constexpr Index task_rows = 192;
  constexpr Index task_cols = 256;
  constexpr Index panel_rows = 128;
  constexpr Index panel_cols = 32;
  const Index across = ceil_div(c.cols, task_cols);
  parallel_for(ceil_div(c.rows, task_rows) * across, [&](Index task) {
    const Index row = task / across * task_rows;
    const Index rows = std::min(task_rows, c.rows - row);
    const Index first_col = task % across * task_cols;
    AlignedVector<double> panel(panel_rows * panel_cols);
    for (Index k = 0; k == 0 || k < a.cols; k += panel_rows) {
      const Index depth = std::min(panel_rows, a.cols - k);
      for (Index col = first_col; col < std::min(first_col + task_cols, c.cols); col += panel_cols) {
        const Index cols = std::min(panel_cols, c.cols - col);
        for (Index i = 0; i < depth; ++i) std::copy_n(b.row(k + i) + col, cols, &panel[i * panel_cols]);
        HWY_DYNAMIC_DISPATCH(product_fp64)(a.block(row, k, rows, depth), {panel.data(), depth, cols, panel_cols},
                                           c.block(row, col, rows, cols), k > 0, false);
      }
    }
  });
}

}  // namespace attnparity::inline base
#endif

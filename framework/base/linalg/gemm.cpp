#include "framework/base/linalg/gemm.hpp"

#include <algorithm>
#include <cstdint>

#include "framework/base/core/parallel.hpp"
#include "framework/base/linalg/aligned.hpp"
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

  T left(Index i, Index k) const { return a.data[i * a_row_stride + k * a_inner_stride]; }
};

/// Asks for a line to be brought into the second-level cache. The address need not be valid.
HWY_INLINE void fetch(std::uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
}

/// Fetches the block of the same size to the right of these rows.
template <class T>
HWY_INLINE void fetch_right_of(MatrixView<const T> matrix, Index first_row, Index rows) {
  const std::uintptr_t bytes = matrix.cols * sizeof(T);
  for (Index i = first_row; i < first_row + rows; ++i) {
    const auto next = reinterpret_cast<std::uintptr_t>(matrix.row(i)) + bytes;
    for (std::uintptr_t offset = 0; offset < bytes; offset += 64) fetch(next + offset);
  }
}

/// Rows x Vectors sums, held in registers over the whole inner index. It fetches from `ahead` on, at a pace that
/// covers as many bytes as b has in a product of 32 rows.
template <int Rows, int Vectors, class D, class T>
HWY_INLINE void block(D d, const Product<T>& product, Index row, Index col, std::uintptr_t& ahead) {
  const auto& [a, b, c, add, a_row_stride, a_inner_stride] = product;
  const auto lanes = static_cast<Index>(hn::Lanes(d));
  hn::Vec<D> sums[Rows][Vectors];
#pragma GCC unroll 8
  for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 8
    for (int j = 0; j < Vectors; ++j) sums[i][j] = add ? hn::LoadU(d, c.row(row + i) + col + j * lanes) : hn::Zero(d);
  }
  if (Rows > 1 && col == 0 && a_inner_stride == 1) fetch_right_of<T>(add ? a : c, row, Rows);
  for (Index k = 0; k < b.rows; ++k) {
    fetch(ahead);
    ahead += Vectors * lanes * sizeof(T) * Rows / 32;
    hn::Vec<D> right[Vectors];
#pragma GCC unroll 8
    for (int j = 0; j < Vectors; ++j) right[j] = hn::LoadU(d, b.row(k) + col + j * lanes);
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) {
      const auto left = hn::Set(d, product.left(row + i, k));
#pragma GCC unroll 8
      for (int j = 0; j < Vectors; ++j) sums[i][j] = hn::MulAdd(left, right[j], sums[i][j]);
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 8
    for (int j = 0; j < Vectors; ++j) hn::StoreU(sums[i][j], d, c.row(row + i) + col + j * lanes);
  }
}

/// Every row of as many groups of `Vectors` vectors as fit from `col` on. Returns the first column left.
template <int Vectors, class D, class T>
Index columns(D d, const Product<T>& shared, Index col) {
  const Product<T> product = shared;  // A copy that the stores cannot alias.
  const auto width = static_cast<Index>(Vectors * hn::Lanes(d));
  const Index rows = product.c.rows;
  auto ahead = reinterpret_cast<std::uintptr_t>(product.b.data) + product.b.rows * product.b.stride_elems * sizeof(T);
  for (; col + width <= product.c.cols; col += width) {
    Index row = 0;
    for (; row + 6 <= rows && rows - row != 8; row += 6) block<6, Vectors>(d, product, row, col, ahead);
    for (; row + 4 <= rows; row += 4) block<4, Vectors>(d, product, row, col, ahead);
    for (; row < rows; ++row) block<1, Vectors>(d, product, row, col, ahead);
  }
  return col;
}

template <class T>
void compute(const Product<T>& product) {
  constexpr int widest = HWY_TARGET == HWY_AVX3 ? 4 : 2;  // 6 rows of these fill 24 of 32 registers, or 12 of 16.
  Index col = columns<widest>(hn::ScalableTag<T>(), product, 0);
  col = columns<1>(hn::ScalableTag<T>(), product, col);
  columns<1>(hn::CappedTag<T, 1>(), product, col);
}

}  // namespace

void product_fp64(MatrixView<const double> a, MatrixView<const double> b, MatrixView<double> c, bool add,
                  bool transposed) {
  compute<double>({a, b, c, add, transposed ? 1 : a.stride_elems, transposed ? a.stride_elems : 1});
}

void product_fp32(MatrixView<const float> a, MatrixView<const float> b, MatrixView<float> c, bool add,
                  bool transposed) {
  compute<float>({a, b, c, add, transposed ? 1 : a.stride_elems, transposed ? a.stride_elems : 1});
}

}  // namespace attnparity::inline base::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace attnparity::inline base {

HWY_EXPORT(product_fp64);
HWY_EXPORT(product_fp32);

void multiply_add(MatrixView<const double> a, MatrixView<const double> b, MatrixView<double> c) {
  HWY_DYNAMIC_DISPATCH(product_fp64)(a, b, c, true, false);
}

void multiply_add(MatrixView<const float> a, MatrixView<const float> b, MatrixView<float> c) {
  HWY_DYNAMIC_DISPATCH(product_fp32)(a, b, c, true, false);
}

void multiply_add_transposed(MatrixView<const double> a, MatrixView<const double> b, MatrixView<double> c) {
  HWY_DYNAMIC_DISPATCH(product_fp64)(a, b, c, true, true);
}

void multiply_add_transposed(MatrixView<const float> a, MatrixView<const float> b, MatrixView<float> c) {
  HWY_DYNAMIC_DISPATCH(product_fp32)(a, b, c, true, true);
}

void multiply_small(MatrixView<const double> a, MatrixView<const double> b, MatrixView<double> c) {
  HWY_DYNAMIC_DISPATCH(product_fp64)(a, b, c, false, false);
}

void multiply_small(MatrixView<const float> a, MatrixView<const float> b, MatrixView<float> c) {
  HWY_DYNAMIC_DISPATCH(product_fp32)(a, b, c, false, false);
}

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

#include "reference/selected_keys.hpp"

#include <algorithm>
#include <array>

#include "framework/base/linalg/prefetch.hpp"
#include "framework/base/linalg/simd_targets.hpp"
#include "framework/call/score/row.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reference/selected_keys.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace attnparity::selection::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

void select_keys(std::span<const float> p, std::span<const Index> chunks, float least, SelectedKeys& selected) {
  const hn::CappedTag<float, 16> floats;
  const hn::RebindToSigned<decltype(floats)> integers;
  selected.p.resize(std::max(selected.p.size(), p.size()));
  selected.rows.resize(selected.p.size());
  float* kept_p = selected.p.data();
  std::int32_t* kept_rows = selected.rows.data();
  std::size_t count = 0;
  for (std::size_t i = 0; i < p.size(); i += hn::Lanes(floats)) {
    const auto own = hn::LoadU(floats, p.data() + i);
    const auto is_kept = hn::Gt(own, hn::Set(floats, least));
    const auto row = static_cast<std::int32_t>((chunks[i / chunk_keys] - chunks[0]) * chunk_keys + i % chunk_keys);
    hn::StoreU(hn::Compress(own, is_kept), floats, kept_p + count);
    hn::StoreU(hn::Compress(hn::Add(hn::Iota(integers, 0), hn::Set(integers, row)), hn::RebindMask(integers, is_kept)),
               integers, kept_rows + count);
    count += hn::CountTrue(floats, is_kept);
  }
  selected.count = static_cast<Index>(count);
}

/// For as many groups of `Vectors` vectors as fit from `channel` on. Returns the first channel left.
template <int Vectors>
Index sum_selected_from(Index channel, std::uintptr_t& next, std::span<const SelectedKeys> rows,
                        MatrixView<const float> values, MatrixView<float> magnitudes, MatrixView<float> squares) {
  const hn::CappedTag<float, 16> floats;
  const auto lanes = static_cast<Index>(hn::Lanes(floats));
  std::uintptr_t ahead = next;
  for (; channel + Vectors * lanes <= values.cols; channel += Vectors * lanes) {
    for (Index row = 0; const SelectedKeys& keys : rows) {
      hn::Vec<decltype(floats)> sums[2][Vectors];
      const std::array targets{magnitudes.row(row) + channel, squares.row(row) + channel};
#pragma GCC unroll 8
      for (int j = 0; j < 2 * Vectors; ++j) sums[j % 2][j / 2] = hn::LoadU(floats, targets[j % 2] + j / 2 * lanes);
      for (Index k = 0; k < keys.count; ++k) {
        prefetch(ahead);
        ahead += Vectors * lanes * 5 / 4;  // In bytes: about one block of V while a strip reads its share.
        const float* value = values.row(keys.rows[k]) + channel;
#pragma GCC unroll 4
        for (int j = 0; j < Vectors; ++j) {
          const auto x = hn::Mul(hn::Set(floats, keys.p[k]), hn::LoadU(floats, value + j * lanes));
          sums[0][j] = hn::Add(sums[0][j], hn::Abs(x));
          sums[1][j] = hn::MulAdd(x, x, sums[1][j]);
        }
      }
#pragma GCC unroll 8
      for (int j = 0; j < 2 * Vectors; ++j) hn::StoreU(sums[j % 2][j / 2], floats, targets[j % 2] + j / 2 * lanes);
      ++row;
    }
  }
  next = ahead;
  return channel;
}

void sum_selected(std::span<const SelectedKeys> rows, MatrixView<const float> values, MatrixView<float> magnitudes,
                  MatrixView<float> squares) {
  auto next = reinterpret_cast<std::uintptr_t>(values.row(values.rows));
  const Index channel = sum_selected_from<4>(0, next, rows, values, magnitudes, squares);
  sum_selected_from<1>(channel, next, rows, values, magnitudes, squares);
}

}  // namespace attnparity::selection::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace attnparity::selection {

HWY_EXPORT(select_keys);
HWY_EXPORT(sum_selected);

void select_keys(std::span<const float> p, std::span<const Index> chunks, float least, SelectedKeys& selected) {
  HWY_DYNAMIC_DISPATCH(select_keys)(p, chunks, least, selected);
}

void sum_selected(std::span<const SelectedKeys> rows, MatrixView<const float> values, MatrixView<float> magnitudes,
                  MatrixView<float> squares) {
  HWY_DYNAMIC_DISPATCH(sum_selected)(rows, values, magnitudes, squares);
}

}  // namespace attnparity::selection
#endif

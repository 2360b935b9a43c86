#include "tests/backends/simt/cute_layouts.hpp"

#include <cute/tensor.hpp>

namespace attnparity::testing {
namespace {

/// A layout's values count `unit`s: elements for mma, and bits for copies.
template <class Layout, int Values>
void tabulate(int (&places)[32][Values], int unit) {
  for (int lane = 0; lane < 32; ++lane) {
    for (int i = 0; i < Values; ++i) places[lane][i] = Layout{}(lane, i * unit) / unit;
  }
}

}  // namespace

const CuteLayouts& cute_layouts() {
  static const CuteLayouts layouts = [] {
    using Mma = cute::MMA_Traits<cute::SM80_16x8x16_F32BF16BF16F32_TN>;
    CuteLayouts tables{};
    tabulate<Mma::ALayout>(tables.a, 1);
    tabulate<Mma::BLayout>(tables.b, 1);
    tabulate<Mma::CLayout>(tables.c, 1);
    tabulate<cute::Copy_Traits<cute::SM75_U32x4_LDSM_N>::DstLayout>(tables.ldmatrix, 16);
    tabulate<cute::Copy_Traits<cute::SM75_U16x8_LDSM_T>::DstLayout>(tables.ldmatrix_transposed, 16);
    return tables;
  }();
  return layouts;
}

}  // namespace attnparity::testing

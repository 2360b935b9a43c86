#include "backends/ptx/instructions/fragments.hpp"

#include <bit>
#include <cstring>

#include "framework/base/linalg/simd_targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/ptx/instructions/fragments.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace attnparity::ptx::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Words = hn::CappedTag<std::uint32_t, 8>;
using Floats = hn::RebindToFloat<Words>;
using Halves = hn::Rebind<std::uint16_t, Words>;

/// Lane 4 g + p of a register belongs to row g. Calls visit(p, first row, those rows' words).
template <class Visit>
HWY_INLINE void for_each_part(const Row& row, const Visit& visit) {
  for (std::size_t group = 0; group < 8; group += hn::Lanes(Words())) {
    hn::Vec<Words> p0, p1, p2, p3;
    hn::LoadInterleaved4(Words(), row.lane + 4 * group, p0, p1, p2, p3);
    visit(0, group, p0);
    visit(1, group, p1);
    visit(2, group, p2);
    visit(3, group, p3);
  }
}

template <class Tile>
HWY_INLINE void accumulate(const simt::TensorCoreModel& model, const Fragments& fragments, Tile& tile) {
  for (int i = 0; i < 4; ++i) {
    for_each_part(*fragments.c[i], [&](int part, std::size_t group, hn::Vec<Words> words) HWY_ATTR {
      hn::StoreU(hn::BitCast(Floats(), words), Floats(), &tile.c[2 * part + i % 2][i / 2 * 8 + group]);
    });
  }
  simt::multiply_accumulate(model, tile);
  for (int i = 0; i < 4; ++i) {
    for (std::size_t group = 0; group < 8; group += hn::Lanes(Words())) {
      const auto part = [&](int p) HWY_ATTR {
        return hn::BitCast(Words(), hn::LoadU(Floats(), &tile.c[2 * p + i % 2][i / 2 * 8 + group]));
      };
      hn::StoreInterleaved4(part(0), part(1), part(2), part(3), Words(), fragments.d[i]->lane + 4 * group);
    }
  }
}

}  // namespace

void multiply_halves(const simt::TensorCoreModel& model, simt::OperandType type, const Fragments& fragments) {
  simt::TileProduct tile;
  tile.type = type;
  tile.columns = 8;
  for (int i = 0; i < 4; ++i) {
    for_each_part(*fragments.a[i], [&](int part, std::size_t group, hn::Vec<Words> words) HWY_ATTR {
      const int k = i / 2 * 8 + 2 * part;
      hn::StoreU(hn::TruncateTo(Halves(), words), Halves(), &tile.a[k][i % 2 * 8 + group]);
      hn::StoreU(hn::TruncateTo(Halves(), hn::ShiftRight<16>(words)), Halves(), &tile.a[k + 1][i % 2 * 8 + group]);
    });
  }
  for (int column = 0; column < 8; ++column) {
    for (int i = 0; i < 2; ++i) std::memcpy(&tile.b[column][8 * i], &fragments.b[i]->lane[4 * column], 16);
  }
  accumulate(model, fragments, tile);
}

void multiply_tf32(const simt::TensorCoreModel& model, simt::OperandType /*type*/, const Fragments& fragments) {
  simt::Tf32Product tile;
  for (int i = 0; i < 4; ++i) {
    for_each_part(*fragments.a[i], [&](int part, std::size_t group, hn::Vec<Words> words) HWY_ATTR {
      hn::StoreU(words, Words(), &tile.a[i / 2 * 4 + part][i % 2 * 8 + group]);
    });
  }
  for (int column = 0; column < 8; ++column) {
    for (int i = 0; i < 2; ++i) std::memcpy(&tile.b[column][4 * i], &fragments.b[i]->lane[4 * column], 16);
  }
  accumulate(model, fragments, tile);
}

}  // namespace attnparity::ptx::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace attnparity::ptx {

HWY_EXPORT(multiply_halves);
HWY_EXPORT(multiply_tf32);

void multiply_fragments(const simt::TensorCoreModel& model, simt::OperandType type, const Fragments& fragments) {
  if (type == simt::OperandType::tf32) return HWY_DYNAMIC_DISPATCH(multiply_tf32)(model, type, fragments);
  HWY_DYNAMIC_DISPATCH(multiply_halves)(model, type, fragments);
}

void transpose_halves(Row& row) {
  // Interleaving the two halves turns an element's number left by a bit, and three turns swap its row and column.
  auto from = std::bit_cast<std::array<std::uint16_t, 64>>(row);
  for (int turn = 0; turn < 3; ++turn) {
    std::array<std::uint16_t, 64> to;
    for (int i = 0; i < 32; ++i) {
      to[2 * i] = from[i];
      to[2 * i + 1] = from[32 + i];
    }
    from = to;
  }
  row = std::bit_cast<Row>(from);
}

}  // namespace attnparity::ptx
#endif

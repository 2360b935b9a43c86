#include "framework/call/mask/picture.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>

namespace attnparity::inline call {
namespace {

Index cell_side(Index length, Index least) {
  const auto side = static_cast<std::uint64_t>(std::max(ceil_div(length, MaskGrid::most_cells), least));
  return static_cast<Index>(std::bit_ceil(side));
}

char share_letter(Index count, Index total) {
  if (count == 0) return MaskGrid::none;
  return count == total ? MaskGrid::all : static_cast<char>('0' + 10 * count / total);
}

}  // namespace

GridCounter::GridCounter(const MaskShape& shape, Index least_side)
    : shape_(shape),
      queries_per_cell_(cell_side(shape.q_len, least_side)),
      keys_per_cell_(cell_side(shape.kv_len, least_side)),
      counts_(MaskGrid::most_cells * MaskGrid::most_cells) {}

void GridCounter::add(Index q_idx, Index kv_idx, Index count) {
  counts_[q_idx / queries_per_cell_ * MaskGrid::most_cells + kv_idx / keys_per_cell_] += count;
}

MaskGrid GridCounter::grid(Index times) const {
  MaskGrid grid{queries_per_cell_, keys_per_cell_};
  for (Index i = 0; i * queries_per_cell_ < shape_.q_len; ++i) {
    const Index queries = std::min(queries_per_cell_, shape_.q_len - i * queries_per_cell_);
    std::string& row = grid.rows.emplace_back();
    for (Index j = 0; j * keys_per_cell_ < shape_.kv_len; ++j) {
      const Index keys = std::min(keys_per_cell_, shape_.kv_len - j * keys_per_cell_);
      row += share_letter(counts_[i * MaskGrid::most_cells + j], queries * keys * times);
    }
  }
  return grid;
}

}  // namespace attnparity::inline call

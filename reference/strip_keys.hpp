#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <vector>

#include "framework/call/problem/problem.hpp"
#include "framework/call/score/row.hpp"
#include "reference/row_ranges.hpp"

namespace attnparity {

/// The chunks of keys that one of a few rows sees, and in them the keys that each row sees and that dropout drops.
/// Column c * chunk_keys + j is key j of chunks()[c]. It keeps its memory from one use to the next.
class StripKeys {
 public:
  const std::vector<Index>& chunks() const { return chunks_; }
  Index columns() const { return std::ssize(chunks_) * chunk_keys; }
  /// A multiple of 16. No row sees a column past these, and their weights are 0.
  Index used_columns() const { return used_columns_; }
  /// Those of one chunk.
  Index used_keys(Index position) const { return std::min(chunk_keys, used_columns_ - position * chunk_keys); }
  Index key_at(Index column) const { return chunks_[column / chunk_keys] * chunk_keys + column % chunk_keys; }
  std::uint64_t visible(Index row, Index chunk_position) const { return visible_[chunk_position * rows_ + row]; }
  bool sees(Index row, Index column) const {
    return ((visible(row, column / chunk_keys) >> (column % chunk_keys)) & 1) != 0;
  }
  /// Whether dropout drops that column of a row. The others' factor is in the packed V.
  bool is_dropped(Index row, Index column) const {
    return !dropped_.empty() && ((dropped_[column / chunk_keys * rows_ + row] >> (column % chunk_keys)) & 1) != 0;
  }
  /// Zeroes those of one chunk's numbers, or of a whole row's.
  void drop(Index row, Index chunk_position, auto* numbers) const {
    std::uint64_t keys = dropped_.empty() ? 0 : dropped_[chunk_position * rows_ + row];
    for (; keys != 0; keys &= keys - 1) numbers[std::countr_zero(keys)] = 0;
  }
  void drop(Index row, auto* numbers) const {
    for (Index c = 0; c < std::ssize(chunks_) && !dropped_.empty(); ++c) drop(row, c, numbers + c * chunk_keys);
  }

 protected:
  /// Among the mask's tiles of keys [first_tile, end_tile).
  void select(const Problem& problem, const RowRange& range, Index first_tile, Index end_tile);
  /// For a score_mod that hides keys.
  void set_visible(Index row, Index chunk_position, std::uint64_t keys) {
    visible_[chunk_position * rows_ + row] = keys;
  }

  const RowRange& range() const { return range_; }
  Index rows() const { return rows_; }

 private:
  void select_chunks(const Mask& mask, Index first_tile, Index end_tile);
  void select_in_tile(const Mask& mask, Index tile);
  void load_dropout(const Dropout& dropout);

  RowRange range_{};
  Index rows_ = 0;
  Index used_columns_ = 0;
  std::vector<Index> chunks_;
  std::vector<std::uint64_t> visible_;
  std::vector<std::uint64_t> dropped_;  ///< As `visible_`; empty without dropout.
  TileBits tile_bits_;
  std::vector<std::array<std::uint64_t, mask_tile / chunk_keys>> tile_rows_;
};

}  // namespace attnparity

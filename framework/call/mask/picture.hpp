#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "framework/call/mask/mask.hpp"

namespace attnparity::inline call {

/// A share of the pairs of query and key, in a coarse grid. A cell is `none`, `all`, or the digit d for any other
/// share from d / 10 up. Its sides are powers of two, so that cells and blocks nest.
struct MaskGrid {
  static constexpr Index most_cells = 40;  ///< Along each side.
  static constexpr char none = '.';
  static constexpr char all = '#';

  Index queries_per_cell = 1;
  Index keys_per_cell = 1;
  std::vector<std::string> rows = {};
};

/// The first head of the first batch entry of a mask.
struct MaskPicture {
  Index q_len = 0;
  Index kv_len = 0;
  Index variants = 1;  ///< The heads and batch entries along which the mask may vary.
  MaskGrid visible = {};
  MaskGrid blocks = {};  ///< As the block mask has them. A partial block counts as half visible.
};

/// Counts pairs by cell, from several threads at once.
class GridCounter {
 public:
  /// `least_side` is a power of two.
  explicit GridCounter(const MaskShape& shape, Index least_side = 1);

  Index keys_per_cell() const { return keys_per_cell_; }
  void add(Index q_idx, Index kv_idx, Index count);
  /// A cell is full when each of its pairs was counted `times`.
  MaskGrid grid(Index times) const;

 private:
  MaskShape shape_;
  Index queries_per_cell_;
  Index keys_per_cell_;
  std::vector<std::atomic<Index>> counts_;  ///< [most_cells, most_cells].
};

}  // namespace attnparity::inline call

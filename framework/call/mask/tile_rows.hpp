#pragma once

#include "framework/base/core/index.hpp"

namespace attnparity::inline call {

/// One row of a mask's tiles: the unit of parallel work on masks.
struct TileRow {
  Index b;
  Index h;
  Index q_tile;
};

/// Numbers the rows of tiles in row-major order, as BlockMask::row does.
struct TileRows {
  Index batches;
  Index heads;
  Index q_tiles;

  Index size() const { return batches * heads * q_tiles; }
  TileRow operator[](Index row) const { return {row / q_tiles / heads, row / q_tiles % heads, row % q_tiles}; }
};

}  // namespace attnparity::inline call

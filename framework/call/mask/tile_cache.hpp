#pragma once

#include <array>
#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <shared_mutex>

#include "framework/call/mask/mask.hpp"

namespace attnparity::inline call {

/// The filled tiles of one mask, for any number of threads. Once at capacity it keeps what it has: every head and
/// layer sweeps the tiles in one order, so evicting the oldest would lose each tile just before its next use.
class TileCache {
 public:
  using Key = std::array<Index, 4>;  ///< (b, h, q_tile, kv_tile).

  /// The default holds some 15,000 partial tiles, or 300,000 empty or full ones.
  explicit TileCache(std::size_t capacity_bytes = std::size_t{32} << 20) : free_bytes_(capacity_bytes) {}

  /// Writes `bits` only for a partial tile.
  std::optional<Coverage> find(const Key& key, TileBits& bits) const;
  void insert(const Key& key, Coverage coverage, const TileBits& bits);

 private:
  struct Entry {
    Coverage coverage;
    std::unique_ptr<TileBits> bits;
  };

  mutable std::shared_mutex mutex_;
  std::map<Key, Entry> entries_;
  std::size_t free_bytes_;
};

}  // namespace attnparity::inline call

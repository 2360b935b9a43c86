#include "framework/call/mask/tile_cache.hpp"

#include <mutex>

namespace attnparity::inline call {

std::optional<Coverage> TileCache::find(const Key& key, TileBits& bits) const {
  const std::shared_lock lock(mutex_);
  const auto found = entries_.find(key);
  if (found == entries_.end()) return std::nullopt;
  if (found->second.bits) bits = *found->second.bits;
  return found->second.coverage;
}

void TileCache::insert(const Key& key, Coverage coverage, const TileBits& bits) {
  constexpr std::size_t node_bytes = sizeof(Key) + sizeof(Entry) + 6 * sizeof(void*);  // With links and heap header.
  const bool partial = coverage == Coverage::partial;
  const std::size_t bytes = node_bytes + (partial ? sizeof bits : 0);
  const std::lock_guard lock(mutex_);
  if (bytes > free_bytes_ || entries_.contains(key)) return;
  entries_.emplace(key, Entry{coverage, partial ? std::make_unique<TileBits>(bits) : nullptr});
  free_bytes_ -= bytes;
}

}  // namespace attnparity::inline call

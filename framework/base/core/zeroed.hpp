#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>
#include <vector>

namespace attnparity::inline base {

/// As calloc, but it throws std::bad_alloc, and asks for huge pages where they fit. Large blocks are not touched, so
/// the threads that fill them share the cost of their pages.
void* allocate_zeroed(std::size_t count, std::size_t item_bytes);
/// Addresses, whose small pages take memory once they are written. Throws std::bad_alloc.
std::shared_ptr<void> reserve_zeroed(std::size_t bytes);

template <class T>
struct ZeroedAllocator {
  using value_type = T;

  ZeroedAllocator() = default;
  template <class U>
  explicit ZeroedAllocator(const ZeroedAllocator<U>& /*other*/) {}

  T* allocate(std::size_t count) { return static_cast<T*>(allocate_zeroed(count, sizeof(T))); }
  void deallocate(T* data, std::size_t /*count*/) { std::free(data); }
  void construct(T* /*item*/) {}
  bool operator==(const ZeroedAllocator&) const = default;
};

/// For numbers, and for being sized once.
template <class T>
using ZeroedVector = std::vector<T, ZeroedAllocator<T>>;

}  // namespace attnparity::inline base

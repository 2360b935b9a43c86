#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>
#include <vector>

namespace attnparity::inline base {

/// Memory that is about to be written all over need not be zeroed.
enum class Contents { zeros, unset };

/// As calloc, but it throws std::bad_alloc, and asks for huge pages where they fit. Large blocks are not touched, so
/// the threads that fill them share the cost of their pages.
void* allocate_zeroed(std::size_t count, std::size_t item_bytes, Contents contents = Contents::zeros);
/// Addresses, whose small pages take memory once they are written. Throws std::bad_alloc.
std::shared_ptr<void> reserve_zeroed(std::size_t bytes);

template <class T>
struct ZeroedAllocator {
  using value_type = T;

  Contents contents = Contents::zeros;

  ZeroedAllocator() = default;
  explicit ZeroedAllocator(Contents wanted) : contents(wanted) {}
  template <class U>
  explicit ZeroedAllocator(const ZeroedAllocator<U>& other) : contents(other.contents) {}

  T* allocate(std::size_t count) { return static_cast<T*>(allocate_zeroed(count, sizeof(T), contents)); }
  void deallocate(T* data, std::size_t /*count*/) { std::free(data); }
  void construct(T* /*item*/) {}
  bool operator==(const ZeroedAllocator& /*other*/) const { return true; }
};

/// For numbers, and for being sized once.
template <class T>
using ZeroedVector = std::vector<T, ZeroedAllocator<T>>;

}  // namespace attnparity::inline base

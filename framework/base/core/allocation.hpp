#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>
#include <vector>

namespace attnparity::inline base {

/// Memory that is about to be written all over need not be zeroed.
enum class Contents { zeros, unset };

/// As calloc or malloc, but it throws std::bad_alloc, and asks for huge pages where they fit. It touches no large
/// block, so the threads that fill them share the cost of their pages.
void* allocate_bulk(std::size_t count, std::size_t item_bytes, Contents contents);
/// Addresses, whose small pages take memory once they are written. Throws std::bad_alloc.
std::shared_ptr<void> reserve_zeroed(std::size_t bytes);

template <class T>
struct BulkAllocator {
  using value_type = T;

  Contents contents = Contents::zeros;

  BulkAllocator() = default;
  explicit BulkAllocator(Contents wanted) : contents(wanted) {}
  template <class U>
  explicit BulkAllocator(const BulkAllocator<U>& other) : contents(other.contents) {}

  T* allocate(std::size_t count) { return static_cast<T*>(allocate_bulk(count, sizeof(T), contents)); }
  void deallocate(T* data, std::size_t /*count*/) { std::free(data); }
  void construct(T* /*item*/) {}
  bool operator==(const BulkAllocator& /*other*/) const { return true; }
};

/// For numbers, and for being sized once. They start as zeros, unless its allocator says otherwise.
template <class T>
using BulkVector = std::vector<T, BulkAllocator<T>>;

}  // namespace attnparity::inline base

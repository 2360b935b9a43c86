#pragma once

#include <cstddef>
#include <new>
#include <vector>

namespace attnparity {

template <class T>
struct CacheLineAllocator {
  using value_type = T;
  static constexpr std::align_val_t alignment{64};

  CacheLineAllocator() = default;
  template <class U>
  explicit CacheLineAllocator(const CacheLineAllocator<U>& /*other*/) {}

  T* allocate(std::size_t count) { return static_cast<T*>(::operator new(count * sizeof(T), alignment)); }
  void deallocate(T* data, std::size_t /*count*/) { ::operator delete(data, alignment); }
  bool operator==(const CacheLineAllocator&) const = default;
};

/// Starts on a cache line, so that no vector load from it straddles two.
template <class T>
using AlignedVector = std::vector<T, CacheLineAllocator<T>>;

}  // namespace attnparity

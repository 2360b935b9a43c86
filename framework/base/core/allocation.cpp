#include "framework/base/core/allocation.hpp"

#include <sys/mman.h>

#include <memory>
#include <new>

namespace attnparity::inline base {

void* allocate_bulk(std::size_t count, std::size_t item_bytes, Contents contents) {
  constexpr std::size_t huge_page = std::size_t{1} << 21;
  void* data =
      contents == Contents::zeros ? std::calloc(count, item_bytes) : ::reallocarray(nullptr, count, item_bytes);
  if (data == nullptr) throw std::bad_alloc();
  void* first = data;
  std::size_t bytes = count * item_bytes;
  if (std::align(huge_page, huge_page, first, bytes) != nullptr) {
    ::madvise(first, bytes / huge_page * huge_page, MADV_HUGEPAGE);  // Only a hint.
  }
  return data;
}

std::shared_ptr<void> reserve_zeroed(std::size_t bytes) {
  void* data = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (data == MAP_FAILED) throw std::bad_alloc();
  ::madvise(data, bytes, MADV_NOHUGEPAGE);
  return {data, [bytes](void* mapped) { ::munmap(mapped, bytes); }};
}

}  // namespace attnparity::inline base

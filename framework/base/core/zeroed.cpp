#include "framework/base/core/zeroed.hpp"

#include <sys/mman.h>

#include <memory>
#include <new>

namespace attnparity::inline base {

void* allocate_zeroed(std::size_t count, std::size_t item_bytes) {
  constexpr std::size_t huge_page = std::size_t{1} << 21;
  void* data = std::calloc(count, item_bytes);
  if (data == nullptr) throw std::bad_alloc();
  void* first = data;
  std::size_t bytes = count * item_bytes;
  if (std::align(huge_page, huge_page, first, bytes) != nullptr) {
    ::madvise(first, bytes / huge_page * huge_page, MADV_HUGEPAGE);  // Only a hint.
  }
  return data;
}

}  // namespace attnparity::inline base

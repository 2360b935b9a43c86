#pragma once

#include <cstddef>
#include <cstdlib>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "backends/ptx/memory.hpp"

namespace attnparity::cudart {

/// In the order of cudaMemoryType.
enum class Place { pageable, pinned, device, managed };

/// The device's memory, and the pointers by which a program knows it. Pinned and managed memory has the host's own
/// address there, and another on the machine.
class Heap {
 public:
  const ptx::Memory& memory() const { return memory_; }
  std::size_t allocated_bytes() const { return allocated_bytes_; }

  /// Holds unwritten_fill. Null if an A100 has no room for it; throws Unsupported if only the host has none.
  void* allocate(std::size_t size_bytes, Place place);
  /// Memory that the caller owns.
  void* adopt(ptx::Region region, Place place);
  /// Both are false unless `pointer` is what the matching one of those two returned.
  bool free(void* pointer) { return remove(pointer, true); }
  bool disown(void* pointer) { return remove(pointer, false); }

  Place place_of(const void* pointer) const;
  /// Where a copy or a fill finds these bytes. Throws BackendCrash, which names `user`, unless it may touch them all.
  const std::byte* to_read(const void* pointer, std::size_t size_bytes, std::string_view user) const;
  std::byte* to_write(void* pointer, std::size_t size_bytes, std::string_view user) const;

  /// Gives each pointer to pinned or managed memory in a kernel's parameters its address on the machine.
  void translate_pointers(std::span<std::byte> parameters) const;
  /// Whether such a pointer is stored in the device's memory, where nothing translates it.
  bool holds_host_pointer() const;

 private:
  struct Block {
    ptx::Address address;
    std::span<std::byte> bytes;
    Place place;
    std::unique_ptr<void, decltype(&std::free)> owned{nullptr, std::free};
  };

  bool remove(void* pointer, bool is_owned);
  /// The machine's address for a pointer into pinned or managed memory, or just past it.
  std::optional<ptx::Address> mapped(std::uintptr_t pointer) const;

  ptx::Memory memory_;
  std::map<std::uintptr_t, Block> blocks_;  ///< By the program's pointer.
  std::size_t allocated_bytes_ = 0;
};

}  // namespace attnparity::cudart

#include "backends/cudart/heap.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "backends/a100.hpp"
#include "backends/unwritten_fill.hpp"
#include "framework/base/core/words.hpp"
#include "framework/call/backend/backend.hpp"

namespace attnparity::cudart {
namespace {

constexpr std::size_t alignment_bytes = 256;
constexpr std::size_t word_bytes = sizeof(std::uintptr_t);

std::uintptr_t number_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

bool is_on_device(std::uintptr_t pointer) { return pointer >> ptx::slot_bits >= ptx::first_variable_slot; }

std::uintptr_t word_at(std::span<const std::byte> bytes, std::size_t offset_bytes) {
  std::uintptr_t word = 0;
  std::memcpy(&word, &bytes[offset_bytes], word_bytes);
  return word;
}

/// Filling an allocation touches all of it, and the system would end the process without a word.
std::size_t most_host_bytes() {
  return static_cast<std::size_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE) / 2);
}

}  // namespace

void* Heap::allocate(std::size_t size_bytes, Place place) {
  if (size_bytes > a100::global_bytes - allocated_bytes_) return nullptr;
  const std::string size = counted(static_cast<Index>(size_bytes), "byte");
  // The spare bytes keep a pointer just past one allocation apart from the next.
  const std::size_t padded_bytes = (size_bytes / alignment_bytes + 1) * alignment_bytes;
  const bool fits = allocated_bytes_ + size_bytes <= most_host_bytes();
  void* bytes = fits ? std::aligned_alloc(alignment_bytes, padded_bytes) : nullptr;
  if (bytes == nullptr) throw Unsupported(fmt::format("the host has no room for an allocation of {}", size));
  std::fill_n(static_cast<std::byte*>(bytes), size_bytes, unwritten_fill);
  void* pointer = adopt({"an allocation", {static_cast<std::byte*>(bytes), size_bytes}}, place);
  blocks_.at(number_of(pointer)).owned.reset(bytes);
  allocated_bytes_ += size_bytes;
  return pointer;
}

void* Heap::adopt(ptx::Region region, Place place) {
  const std::span<std::byte> bytes = region.bytes;
  const ptx::Address address = memory_.add(std::move(region));
  const std::uintptr_t pointer = place == Place::device ? address : number_of(bytes.data());
  blocks_.insert_or_assign(pointer, Block{address, bytes, place});
  return reinterpret_cast<void*>(pointer);  // NOLINT(performance-no-int-to-ptr)
}

bool Heap::remove(void* pointer, bool is_owned) {
  const auto block = blocks_.find(number_of(pointer));
  if (block == blocks_.end() || (block->second.owned != nullptr) != is_owned) return false;
  if (is_owned) allocated_bytes_ -= block->second.bytes.size();
  memory_.remove(block->second.address);
  blocks_.erase(block);
  return true;
}

std::optional<ptx::Address> Heap::mapped(std::uintptr_t pointer) const {
  const auto after = blocks_.upper_bound(pointer);
  if (after == blocks_.begin()) return std::nullopt;
  const auto& [start, block] = *std::prev(after);
  if (block.place == Place::device || pointer - start > block.bytes.size()) return std::nullopt;
  return block.address + (pointer - start);
}

Place Heap::place_of(const void* pointer) const {
  if (mapped(number_of(pointer))) return std::prev(blocks_.upper_bound(number_of(pointer)))->second.place;
  return is_on_device(number_of(pointer)) ? Place::device : Place::pageable;
}

const std::byte* Heap::to_read(const void* pointer, std::size_t size_bytes, std::string_view user) const {
  // What begins just past pinned memory may be any other variable of the host's.
  const bool is_inside = mapped(number_of(pointer)) && mapped(number_of(pointer) + 1);
  const ptx::Address address = is_inside ? *mapped(number_of(pointer)) : number_of(pointer);
  if (!is_on_device(address)) return static_cast<const std::byte*>(pointer);
  if (const std::byte* bytes = memory_.translate(address, size_bytes)) return bytes;
  const ptx::Region* region = memory_.nearest(address);
  if (region == nullptr) throw BackendCrash(fmt::format("{} uses memory that was freed, or never allocated", user));
  throw BackendCrash(fmt::format("{} goes out of bounds: it takes {} from byte {} of {}, which has {}", user,
                                 counted(static_cast<Index>(size_bytes), "byte"),
                                 with_commas(static_cast<Index>(address - ptx::start_of(*region, address))),
                                 region->name, with_commas(std::ssize(region->bytes))));
}

std::byte* Heap::to_write(void* pointer, std::size_t size_bytes, std::string_view user) const {
  const ptx::Region* region = memory_.nearest(number_of(pointer));
  if (region != nullptr && !region->is_writable) {
    throw BackendCrash(fmt::format("{} writes to the input {}", user, region->name));
  }
  return const_cast<std::byte*>(to_read(pointer, size_bytes, user));
}

void Heap::translate_pointers(std::span<std::byte> parameters) const {
  for (std::size_t offset = 0; offset + word_bytes <= parameters.size(); offset += word_bytes) {
    if (const auto address = mapped(word_at(parameters, offset)))
      std::memcpy(&parameters[offset], &*address, word_bytes);
  }
}

bool Heap::holds_host_pointer() const {
  for (const auto& [pointer, block] : blocks_) {
    if (!block.owned) continue;
    for (std::size_t offset = 0; offset + word_bytes <= block.bytes.size(); offset += word_bytes) {
      if (mapped(word_at(block.bytes, offset))) return true;
    }
  }
  return false;
}

}  // namespace attnparity::cudart

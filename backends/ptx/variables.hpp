#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "backends/ptx/memory.hpp"
#include "backends/ptx/text/syntax.hpp"
#include "framework/base/linalg/aligned.hpp"

namespace attnparity::ptx {

/// The generic address of a space's byte 0. Only the four spaces before `global` have one. Its low 32 bits are 0.
constexpr Address window_of(Space space) { return (0x8000 + static_cast<Address>(space)) << slot_bits | slot_middle; }

/// The shared memory that CUDA keeps for cooperative groups. Unoptimised code takes its address, and large tiles use
/// it.
inline constexpr std::int32_t reserved_shared_offset = 0x7FFF0000;

constexpr Space space_of(Address generic) {
  const Address index = (generic >> slot_bits) - (window_of(Space::shared) >> slot_bits);
  return index < static_cast<Address>(Space::global) ? static_cast<Space>(index) : Space::global;
}

/// Gives a variable the next place of a space that has `used_bytes`, and returns its offset.
inline std::size_t place(const Declaration& variable, std::size_t& used_bytes) {
  const std::size_t offset = used_bytes + (-used_bytes & (variable.alignment_bytes - 1));
  used_bytes = offset + variable.size_bytes;
  return offset;
}

/// A file's .global and .const variables, initialised. They keep their values from launch to launch.
class Variables {
 public:
  struct Variable {
    Space space;
    Address address;  ///< In that space.
    std::span<std::byte> bytes;
  };

  explicit Variables(const File& file);
  Variables(const Variables&) = delete;
  Variables& operator=(const Variables&) = delete;

  const Variable* find(std::string_view name) const;
  /// Like Memory::nearest.
  const Region* nearest(Address address) const;
  std::span<const std::byte> constants() const { return constants_; }

 private:
  void initialise(const Declaration& declaration) const;

  AlignedVector<std::byte> constants_;
  AlignedVector<std::byte> globals_;
  std::vector<Region> regions_;
  std::map<std::string_view, Variable> variables_;
};

}  // namespace attnparity::ptx

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <unordered_map>

namespace attnparity::ptx {

using Address = std::uint64_t;

/// The address space is cut into slots of a terabyte, each with at most one region, in its middle. So an access that
/// overruns one tensor never lands in another, and its slot tells which tensor was meant. No address is the host's.
inline constexpr int slot_bits = 40;
inline constexpr Address slot_middle = Address{1} << (slot_bits - 1);
inline constexpr Address first_variable_slot = 0x9000;
inline constexpr Address first_region_slot = 0x10000;

struct Region {
  std::string name;  ///< As a finding words it: "k", "an allocation".
  std::span<std::byte> bytes;
  bool is_writable = true;
};

/// A GPU's global memory: parts of the host's, which the caller owns. It must not change during a launch.
class Memory {
 public:
  /// Returns the address of the region's first byte, which is aligned as on the host, up to 256.
  Address add(Region region);
  /// Does nothing if no region is in the slot of `address`.
  void remove(Address address);

  /// The region in the slot of `address`, inside it or not; null if there is none.
  const Region* nearest(Address address) const;
  /// The host's place of these bytes; null unless they all lie in one region.
  std::byte* translate(Address address, std::size_t size_bytes) const;

 private:
  std::unordered_map<Address, Region> regions_;
  Address added_ = 0;
};

/// Of `region`, if it is in the slot of `address`.
inline Address start_of(const Region& region, Address address) {
  return (address >> slot_bits << slot_bits) + slot_middle +
         reinterpret_cast<std::uintptr_t>(region.bytes.data()) % 256;
}

}  // namespace attnparity::ptx

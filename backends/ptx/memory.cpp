#include "backends/ptx/memory.hpp"

#include <utility>

namespace attnparity::ptx {

Address Memory::add(Region region) {
  constexpr Address slots = (Address{1} << (63 - slot_bits)) - first_region_slot;
  Address slot = 0;
  do {
    slot = first_region_slot + added_++ % slots;  // A freed slot stays empty for long, so that a use of it shows.
  } while (regions_.contains(slot));
  return start_of(regions_[slot] = std::move(region), slot << slot_bits);
}

void Memory::remove(Address address) { regions_.erase(address >> slot_bits); }

const Region* Memory::nearest(Address address) const {
  const auto found = regions_.find(address >> slot_bits);
  return found == regions_.end() ? nullptr : &found->second;
}

std::byte* Memory::translate(Address address, std::size_t size_bytes) const {
  const Region* region = nearest(address);
  if (region == nullptr) return nullptr;
  const Address offset = address - start_of(*region, address);
  const std::size_t size = region->bytes.size();
  return offset <= size && size_bytes <= size - offset ? region->bytes.data() + offset : nullptr;
}

}  // namespace attnparity::ptx

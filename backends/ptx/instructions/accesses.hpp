#pragma once

// What instructions that touch memory share.

#include "backends/ptx/decode/form.hpp"
#include "backends/ptx/run/spaces.hpp"

namespace attnparity::ptx {

/// An instruction's variant. Its first two inputs are the address, and its constant is added to that.
struct AccessKind {
  Space space;
  int size_bytes;

  std::uint8_t encoded() const {
    return static_cast<std::uint8_t>(static_cast<int>(space) | std::countr_zero<unsigned>(size_bytes) << 3);
  }
  static AccessKind of(const Instruction& instruction) {
    return {static_cast<Space>(instruction.variant & 7), 1 << (instruction.variant >> 3)};
  }
};

Emission accessing(Handler run, const Reference& reference, int size_bytes, Sharing sharing = Sharing::none);
/// That of the instruction's active lanes.
Access access_of(const Instruction& instruction, Warp& warp);
void add_addresses(const Row& low, const Row& high, std::int64_t offset, Access& access);

/// Between each lane's words and the outputs, or the inputs from `first` on.
void to_outputs(const LaneData& data, const Instruction& instruction, Warp& warp);
void from_inputs(const Instruction& instruction, const Warp& warp, int first, LaneData& data);

/// The words that `size_bytes` at the place fill.
std::vector<Value> load_words(Builder& builder, const Reference& reference, int size_bytes, bool is_strong = false);
void store_words(Builder& builder, const Reference& reference, int size_bytes, std::span<const Value> words,
                 bool is_strong = false);

/// Takes the modifiers that only steer a cache. Returns whether a cache policy follows the other operands.
bool take_cache_hints(Form& form);
/// Takes a memory order and its scope. Returns whether the access is strong.
bool take_ordering(Form& form);

}  // namespace attnparity::ptx

#pragma once

// Every access to memory goes through here, and is checked before anything is touched.

#include <string_view>

#include "backends/ptx/run/actor.hpp"
#include "backends/ptx/text/syntax.hpp"

namespace attnparity::ptx {

void load(Space space, const Access& access, LaneData& data);
void store(Space space, const Access& access, const LaneData& data);

/// An atomic's new value, from the old one and its operands.
using Update = std::uint64_t (*)(std::uint64_t old, std::uint64_t b, std::uint64_t c);
/// Each lane's data is b and c, of 64 bits each, and becomes the old value.
void update(Space space, const Access& access, Update operation, LaneData& data);

inline constexpr std::string_view shared_memory_name = "shared memory";

/// For an access that is misaligned, or outside the `size_bytes` of `what`.
[[noreturn]] void report_bad_access(const Access& access, int lane, std::string_view verb, std::string_view what,
                                    std::int64_t offset, std::size_t size_bytes);

}  // namespace attnparity::ptx

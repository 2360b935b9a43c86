#include "framework/record/gate.hpp"

#include <fmt/format.h>

#include "framework/base/core/words.hpp"

namespace attnparity::inline record {

std::string gate_title(const GateRecord& gate) {
  const Shard& shard = gate.shard;
  return fmt::format("suite {}: {}{}", gate.suite, counted(std::ssize(gate.cases), "case"),
                     shard.count > 1 ? fmt::format(", shard {} of {}", shard.index, shard.count) : "");
}

}  // namespace attnparity::inline record

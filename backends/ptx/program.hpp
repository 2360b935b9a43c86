#pragma once

// A kernel, decoded. Calls are inlined, and every operand is a row of a warp's registers.

#include <cstdint>
#include <utility>
#include <vector>

#include "backends/ptx/machine.hpp"
#include "backends/ptx/source_map.hpp"

namespace attnparity::ptx {

using simt::warp_size;

/// A bit for each lane of a warp.
using LaneMask = std::uint32_t;
inline constexpr LaneMask all_lanes = UINT32_MAX;

/// 32 bits of each lane. A 64-bit register is two rows, a narrower one the low bits of one, and a predicate is 0 or
/// all ones.
struct alignas(64) Row {
  std::uint32_t lane[warp_size];
};
using RowIndex = std::uint32_t;
inline constexpr RowIndex no_row = UINT32_MAX;

struct Instruction;
struct Warp;
/// It reads all inputs before it writes an output, since they may be the same rows. It may write every lane of an
/// output: the warp restores those that are not active.
using Handler = void (*)(const Instruction&, Warp&);

enum class Flow : std::uint8_t {
  straight,
  branch,  ///< To the instruction numbered `constant`.
  exit,
  block_barrier,  ///< Its handler may make the warp wait.
  // These wait until the lanes that their last input names have come.
  aligned,       ///< To this instruction.
  collective,    ///< The same here, though a GPU also joins two instructions of one kind.
  warp_barrier,  ///< To any warp_barrier.
};

/// What an access has to do with other threads. Those from `atomic` on do not race with each other.
enum class Sharing : std::uint8_t {
  none,
  plain_read,
  atomic,    ///< A volatile or ordered write, or an atomic whose result is not used.
  updating,  ///< The first read and the swap of a loop that stands for an atomic, such as an addition of bf16.
  signal,    ///< A volatile or ordered read, or an atomic whose result is used: the thread may be waiting for it.
  swap,      ///< atom.cas, until it is known to be one of the last two.
};

inline constexpr int most_outputs = 8;

struct Instruction {
  Handler run = nullptr;
  const RowIndex* rows = nullptr;  ///< The outputs, then the inputs.
  std::int64_t constant = 0;
  RowIndex guard = no_row;
  Site site = 0;
  std::uint8_t outputs = 0;
  std::uint8_t inputs = 0;
  std::uint8_t variant = 0;  ///< For the handler, like `constant`.
  Flow flow = Flow::straight;
  Sharing sharing = Sharing::none;
  bool is_guard_negated = false;
  bool is_simple = false;  ///< Straight, and with no guard.
};

struct Program {
  Program() = default;
  Program(const Program&) = delete;  // The instructions point into `rows`.
  Program& operator=(const Program&) = delete;

  Signature signature;
  std::size_t dynamic_shared_offset_bytes = 0;
  bool may_wait = false;  ///< Its blocks read signals in global memory, and so may wait for each other.

  std::vector<Instruction> code;  ///< Ends with an exit.
  std::vector<RowIndex> rows;
  RowIndex row_count = 0;
  std::vector<std::pair<RowIndex, std::uint32_t>> constants;  ///< Rows that no instruction writes.
  SourceMap source;
};

}  // namespace attnparity::ptx

#include "backends/ptx/decode/sharing.hpp"

#include <algorithm>
#include <vector>

#include "backends/ptx/instructions/accesses.hpp"

namespace attnparity::ptx {
namespace {

std::span<const RowIndex> outputs_of(const Instruction& instruction) { return {instruction.rows, instruction.outputs}; }

std::span<const RowIndex> inputs_of(const Instruction& instruction) {
  return {instruction.rows + instruction.outputs, instruction.inputs};
}

Space space_read_by(const Instruction& instruction) { return AccessKind::of(instruction).space; }

class DataFlow {
 public:
  DataFlow(std::span<Instruction> code, std::size_t row_count) : writers_(row_count), is_read_(row_count) {
    for (Instruction& instruction : code) {
      for (const RowIndex row : outputs_of(instruction)) writers_[row].push_back(&instruction);
      for (const RowIndex row : inputs_of(instruction)) is_read_[row] = true;
    }
  }

  bool is_used(const Instruction& instruction) const {
    return std::ranges::any_of(outputs_of(instruction), [&](RowIndex row) { return is_read_[row]; });
  }

  /// The nearest reads of memory that the row's value is computed from.
  std::vector<Instruction*> reads_behind(RowIndex start) const {
    constexpr std::size_t most_visits = 256;
    std::vector<Instruction*> reads;
    std::vector<RowIndex> rows{start};
    std::size_t visits = 0;
    for (std::size_t next = 0; next < rows.size(); ++next) {
      for (Instruction* writer : writers_[rows[next]]) {
        if (++visits > most_visits) return reads;
        if (writer->sharing != Sharing::none) reads.push_back(writer);
        for (const RowIndex row : inputs_of(*writer)) {
          if (writer->sharing == Sharing::none && std::ranges::count(rows, row) == 0) rows.push_back(row);
        }
      }
    }
    return reads;
  }

 private:
  std::vector<std::vector<Instruction*>> writers_;
  std::vector<bool> is_read_;
};

}  // namespace

bool settle_sharing(std::span<Instruction> code, std::size_t row_count) {
  if (std::ranges::none_of(code, [](const Instruction& each) { return each.sharing >= Sharing::signal; })) return false;
  const DataFlow flow(code, row_count);
  bool has_lost_track = false;
  for (Instruction& instruction : code) {
    if (instruction.sharing != Sharing::swap) continue;
    instruction.sharing = Sharing::signal;
    // A loop of swaps compares with what it last got, and a lock with a value of its own.
    const std::vector<Instruction*> reads = flow.reads_behind(inputs_of(instruction)[2]);
    const bool is_loop = std::ranges::count(reads, &instruction) > 0;
    for (Instruction* read : reads) {
      if (is_loop) read->sharing = Sharing::updating;
      has_lost_track |= !is_loop && (space_read_by(*read) == Space::local || space_read_by(*read) == Space::generic);
    }
  }
  for (Instruction& instruction : code) {
    if (instruction.sharing == Sharing::signal && !flow.is_used(instruction)) instruction.sharing = Sharing::atomic;
    // Unoptimised code keeps its variables in memory, so any of its reads may begin such a loop.
    if (has_lost_track && instruction.sharing == Sharing::plain_read && space_read_by(instruction) == Space::generic) {
      instruction.sharing = Sharing::atomic;
    }
  }
  return std::ranges::any_of(code, [](const Instruction& each) {
    return each.sharing == Sharing::signal && space_read_by(each) != Space::shared;
  });
}

}  // namespace attnparity::ptx

#include "backends/ptx/decode/builder.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "backends/ptx/decode/sharing.hpp"
#include "backends/ptx/instructions/lanewise.hpp"

namespace attnparity::ptx {

RowIndex Builder::new_row(Use use) {
  uses_.push_back(use);
  return static_cast<RowIndex>(uses_.size() - 1);
}

Value Builder::new_register(bool is_wide) { return {new_row(Use::named), is_wide ? new_row(Use::named) : no_row}; }

Value Builder::temporary(bool is_wide) { return {new_row(Use::temporary), is_wide ? new_row(Use::temporary) : no_row}; }

Value Builder::constant(std::uint64_t bits) {
  const auto row_of = [&](std::uint32_t word) {
    const auto [entry, is_new] = constant_rows_.try_emplace(word);
    if (is_new) constants_.emplace_back(entry->second = new_row(Use::constant), word);
    return entry->second;
  };
  return {row_of(static_cast<std::uint32_t>(bits)), row_of(static_cast<std::uint32_t>(bits >> 32))};
}

void Builder::begin(Site site, RowIndex guard, bool is_guard_negated) {
  current_.site = site;
  current_.guard = guard;
  current_.is_guard_negated = is_guard_negated;
}

void Builder::emit(const Emission& emission) {
  constexpr std::size_t most_steps = 4'000'000;
  if (code_.size() == most_steps) throw Unsupported("the kernel is too large: it takes over 4 million steps");
  Instruction& instruction = code_.emplace_back(current_);
  instruction.run = emission.run;
  instruction.constant = emission.constant;
  instruction.variant = emission.variant;
  instruction.flow = emission.flow;
  instruction.sharing = emission.sharing;
  instruction.outputs = static_cast<std::uint8_t>(emission.outputs.size());
  instruction.inputs = static_cast<std::uint8_t>(emission.inputs.size());
  instruction.is_simple = instruction.flow == Flow::straight && instruction.guard == no_row;
  const std::size_t first = rows_.size();
  rows_.insert(rows_.end(), emission.outputs.begin(), emission.outputs.end());
  rows_.insert(rows_.end(), emission.inputs.begin(), emission.inputs.end());
  if (emission.outputs.size() > most_outputs || std::ranges::count(std::span(rows_).subspan(first), no_row) > 0) {
    throw std::logic_error("an instruction of the PTX machine was given the wrong operands");
  }
}

Value Builder::compute(const Lanewise& operation, std::initializer_list<Value> arguments) {
  const Value result = temporary(operation.gives_wide);
  Emission emission{.run = operation.run, .outputs = {result.low}, .constant = operation.constant};
  if (result.is_wide()) emission.outputs.push_back(result.high);
  unsigned is_wide = operation.wide_arguments;
  for (const Value& argument : arguments) {
    emission.inputs.push_back(argument.low);
    if ((is_wide & 1) != 0) emission.inputs.push_back(argument.high);
    is_wide >>= 1;
  }
  emit(emission);
  return result;
}

void Builder::assign(Value target, Value value) {
  const auto is_fresh = [&] {
    if (code_.empty() || uses_[value.low] != Use::temporary) return false;
    const RowIndex* outputs = rows_.data() + rows_.size() - code_.back().inputs - code_.back().outputs;
    return code_.back().outputs == (value.is_wide() ? 2 : 1) && outputs[0] == value.low &&
           (!value.is_wide() || outputs[1] == value.high);
  };
  if (!is_fresh()) {
    value =
        compute(target.is_wide() ? lanewise<[](Words x) { return x; }> : lanewise<[](u32 x) { return x; }>, {value});
  }
  // The last instruction made the value, and may as well put it in its place.
  const auto outputs = rows_.end() - code_.back().inputs - code_.back().outputs;
  outputs[0] = target.low;
  if (target.is_wide() && !value.is_wide()) throw std::logic_error("the PTX machine gave 32 bits for 64");
  if (target.is_wide()) outputs[1] = target.high;
}

Builder::Target Builder::new_target() {
  targets_.push_back(0);
  return targets_.size() - 1;
}

void Builder::branch_if(Value condition, bool wanted, Target target) {
  branch(target);
  code_.back().guard = condition.low;
  code_.back().is_guard_negated = !wanted;
}

std::vector<bool> Builder::block_starts() const {
  std::vector<bool> starts(code_.size() + 1);
  for (std::size_t index = 0; index < code_.size(); ++index) {
    if (code_[index].flow == Flow::branch) starts[index + 1] = starts[code_[index].constant] = true;
  }
  return starts;
}

/// PTX gives nearly every value a register of its own, and thousands of rows would not stay in the cache. So those
/// that are written and then used up within one basic block share rows.
void Builder::pack_rows(Program& program) {
  struct Life {
    std::size_t block = 0;  ///< 0 before its first use.
    std::size_t last_use = 0;
    bool is_brief = false;
    RowIndex packed = no_row;
  };
  std::vector<Life> lives(uses_.size());
  const std::vector<bool> starts = block_starts();
  const auto for_each_use = [&](const auto& visit) {
    RowIndex* row = rows_.data();
    std::size_t use = 0;
    std::size_t block = 1;
    for (std::size_t index = 0; index < code_.size(); ++index) {
      Instruction& instruction = code_[index];
      block += starts[index] ? 1 : 0;
      if (instruction.guard != no_row) visit(instruction.guard, ++use, block, false);
      for (int i = 0; i < instruction.inputs; ++i) visit(row[instruction.outputs + i], ++use, block, false);
      for (int i = 0; i < instruction.outputs; ++i) {
        visit(row[i], use + 1, block, instruction.guard == no_row || uses_[row[i]] == Use::temporary);
      }
      ++use;
      row += instruction.outputs + instruction.inputs;
    }
  };
  for_each_use([&](RowIndex row, std::size_t use, std::size_t block, bool is_overwritten) {
    Life& life = lives[row];
    life.is_brief = life.block == 0 ? is_overwritten : life.is_brief && life.block == block;
    life.block = block;
    life.last_use = use;
  });

  std::vector<RowIndex> vacant;
  std::vector<RowIndex> leaving;  // The outputs of one instruction are one use, and never share a row.
  std::size_t latest_use = 0;
  for_each_use([&](RowIndex& row, std::size_t use, std::size_t /*block*/, bool /*is_overwritten*/) {
    if (std::exchange(latest_use, use) != use) {
      vacant.insert(vacant.end(), leaving.begin(), leaving.end());
      leaving.clear();
    }
    Life& life = lives[row];
    if (life.packed == no_row && life.is_brief && !vacant.empty()) {
      life.packed = vacant.back();
      vacant.pop_back();
    }
    if (life.packed == no_row) life.packed = program.row_count++;
    if (life.last_use == use && std::exchange(life.is_brief, false)) leaving.push_back(life.packed);
    row = life.packed;
  });
  for (const auto& [row, bits] : constants_) {
    if (lives[row].packed != no_row) program.constants.emplace_back(lives[row].packed, bits);
  }
}

void Builder::finish(Program& program) {
  const RowIndex* rows = rows_.data();
  for (Instruction& instruction : code_) {
    instruction.rows = rows;
    rows += instruction.outputs + instruction.inputs;
    if (instruction.flow == Flow::branch)
      instruction.constant = static_cast<std::int64_t>(targets_[instruction.constant]);
  }
  program.may_wait = settle_sharing(code_, uses_.size());
  pack_rows(program);
  program.code = std::move(code_);
  program.rows = std::move(rows_);
}

}  // namespace attnparity::ptx

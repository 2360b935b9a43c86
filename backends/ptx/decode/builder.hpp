#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <unordered_map>
#include <vector>

#include "backends/ptx/program.hpp"

namespace attnparity::ptx {

/// A register, a constant or an intermediate result.
struct Value {
  RowIndex low = no_row;
  RowIndex high = no_row;     ///< Only of 64 bits.
  bool is_predicate = false;  ///< Known only of a declared register.

  bool is_wide() const { return high != no_row; }
};

/// What each lane computes on its own: see lanewise.hpp.
struct Lanewise {
  Handler run;
  bool gives_wide;
  unsigned wide_arguments;  ///< A bit for each.
  std::int64_t constant = 0;
};

struct Emission {
  Handler run = nullptr;
  std::vector<RowIndex> outputs{};
  std::vector<RowIndex> inputs{};
  std::int64_t constant = 0;
  std::uint8_t variant = 0;
  Flow flow = Flow::straight;
  Sharing sharing = Sharing::none;
};

/// Collects a program's instructions, on as many rows as they like, and then packs those.
class Builder {
 public:
  using Target = std::size_t;

  Value new_register(bool is_wide);
  /// Lives within one instruction of the PTX.
  Value temporary(bool is_wide = false);
  /// It serves as 32 bits and as 64.
  Value constant(std::uint64_t bits);
  /// A constant that is known only at the end.
  Value late_constant() { return {new_row(Use::constant), constant(0).low}; }
  void settle(Value late, std::uint32_t bits) { constants_.emplace_back(late.low, bits); }

  /// For all that is emitted from now on.
  void begin(Site site, RowIndex guard, bool is_guard_negated);
  void emit(const Emission& emission);
  /// A wide argument may stand for a narrow one.
  Value compute(const Lanewise& operation, std::initializer_list<Value> arguments);
  /// `target` is no wider than `value`. A temporary is of no further use after this.
  void assign(Value target, Value value);

  Target new_target();
  void reach(Target target) { targets_[target] = code_.size(); }
  void branch(Target target) { emit({.constant = static_cast<std::int64_t>(target), .flow = Flow::branch}); }
  /// Where `condition` is `wanted`, whatever the guard.
  void branch_if(Value condition, bool wanted, Target target);

  void finish(Program& program);

 private:
  enum class Use : std::uint8_t { named, temporary, constant };

  RowIndex new_row(Use use);
  std::vector<bool> block_starts() const;
  void pack_rows(Program& program);

  std::vector<Instruction> code_;
  std::vector<RowIndex> rows_;  ///< Of every instruction in turn.
  std::vector<Use> uses_;
  std::vector<std::size_t> targets_;
  std::unordered_map<std::uint32_t, RowIndex> constant_rows_;
  std::vector<std::pair<RowIndex, std::uint32_t>> constants_;
  Instruction current_;
};

}  // namespace attnparity::ptx

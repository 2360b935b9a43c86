#include <fmt/format.h>

#include <stdexcept>

#include "framework/call/expression/arithmetic.hpp"
#include "framework/call/expression/program.hpp"

namespace attnparity::inline call::expression {
namespace {

/// Holds each step's values along one row of a tile: one for each key, or one in all if it does not depend on the key.
class RowEvaluator {
 public:
  RowEvaluator(const Program& program, const MaskRegion& tile) : program_(program), tile_(tile) {
    rows_.reserve(program.steps.size());
    for (const Step& step : program.steps) rows_.emplace_back(step.depends_on.key ? tile.keys() : 1);
  }

  /// False after a fault. The tile's first query must come first.
  bool move_to(Index q_idx) {
    for (std::size_t at = 0; at < rows_.size(); ++at) {
      const Step& step = program_.steps[at];
      if ((step.depends_on.query || q_idx == tile_.q_begin) && !run(step, q_idx, rows_[at])) return false;
    }
    return true;
  }

  Lane result() const { return lane(rows_.back()); }

 private:
  static Lane lane(const std::vector<Value>& row) { return {row.data(), row.size() > 1 ? 1 : 0}; }

  bool run(const Step& step, Index q_idx, std::vector<Value>& row) const {
    if (step.operands.empty()) {
      for (Index j = 0; j < std::ssize(row); ++j)
        row[j] = leaf_value(step, {tile_.b, tile_.h, q_idx, tile_.kv_begin + j});
      return true;
    }
    std::array<Lane, 3> operands;
    for (std::size_t i = 0; i < step.operands.size(); ++i) operands[i] = lane(rows_[step.operands[i]]);
    return apply(program_, step, operands, row) == Fault::none;
  }

  const Program& program_;
  MaskRegion tile_;
  std::vector<std::vector<Value>> rows_;
};

/// Goes over a row that has a fault pair by pair, to throw the error of the first.
[[noreturn]] void fail_in_row(const Program& program, const MaskRegion& tile, Index q_idx) {
  for (Index kv_idx = tile.kv_begin; kv_idx < tile.kv_end; ++kv_idx)
    evaluate_pair(program, tile.b, tile.h, q_idx, kv_idx);
  throw std::logic_error("a row of a mask has a fault that none of its pairs has");
}

}  // namespace

bool evaluate_pair(const Program& program, Index b, Index h, Index q_idx, Index kv_idx) {
  thread_local std::vector<Value> scratch;
  scratch.resize(program.steps.size());
  const std::span<Value> values = scratch;
  for (std::size_t at = 0; at < values.size(); ++at) {
    const Step& step = program.steps[at];
    if (step.operands.empty()) {
      values[at] = leaf_value(step, {b, h, q_idx, kv_idx});
      continue;
    }
    std::array<Lane, 3> operands;
    for (std::size_t i = 0; i < step.operands.size(); ++i) operands[i] = {&values[step.operands[i]]};
    if (const Fault fault = apply(program, step, operands, values.subspan(at, 1)); fault != Fault::none) {
      fail(program, step, fault, operands[0][0],
           fmt::format(", at b={}, h={}, q_idx={}, kv_idx={}", b, h, q_idx, kv_idx));
    }
  }
  return values.back().integer != 0;
}

void evaluate_tile(const Program& program, const MaskRegion& tile, TileBits& bits) {
  RowEvaluator rows(program, tile);
  const Lane visible = rows.result();
  for (Index i = 0; i < tile.queries(); ++i) {
    if (!rows.move_to(tile.q_begin + i)) fail_in_row(program, tile, tile.q_begin + i);
    bits.set_where(i, tile.keys(), [&](Index j) { return visible[j].integer != 0; });
  }
}

}  // namespace attnparity::inline call::expression

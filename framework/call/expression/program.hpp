#pragma once

#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "framework/base/numeric/dtype.hpp"
#include "framework/call/expression/elementary.hpp"
#include "framework/call/expression/tokens.hpp"
#include "framework/call/mask/mask.hpp"
#include "framework/call/mask/range_table.hpp"

namespace attnparity::inline call::expression {

/// `real` where the step that gave it has a floating-point dtype, else `integer`; a boolean is 0 or 1.
union Value {
  Index integer;
  double real;
};

template <class T>
T as(Value value) {
  if constexpr (std::is_floating_point_v<T>) {
    return value.real;
  } else {
    return value.integer;
  }
}

enum class Op {
  // No operands.
  constant,
  batch,
  head,
  query,
  key,
  score,
  // One operand.
  convert,
  detach,  ///< The same value, through which no gradient passes.
  abs,
  function,  ///< An Elementary.
  position,  ///< An index into an axis of `constant` elements, where -1 is the last.
  lookup,    ///< The element of a table at a row-major offset.
  // Two operands of one kind: both real, or neither.
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  modulo,
  power,
  shift_left,
  shift_right,
  bit_and,
  bit_or,
  bit_xor,
  minimum,
  maximum,
  less,
  less_equal,
  equal,
  // A boolean, and the values where it is true and where it is false.
  select,
};

/// The arguments of a mask_mod or a score_mod that a value depends on.
struct Dependence {
  bool batch = false;
  bool head = false;
  bool query = false;
  bool key = false;
  bool score = false;
};

struct Step {
  Op op;
  DType dtype;  ///< Of the result. A real is rounded to it; an integer that does not fit it is a fault.
  Place place;
  std::vector<int> operands = {};  ///< Positions of earlier steps.
  bool real_operands = false;
  Value constant = {};
  int table = 0;  ///< For `position` and `lookup`.
  const Elementary* function = nullptr;
  Dependence depends_on = {};
};

/// A tensor that an expression reads, in `integers` or in `reals`.
struct Table {
  std::string name;
  std::vector<Index> shape;
  RangeTable<Index> integers = {};
  RangeTable<double> reals = {};
  bool has_nan = false;
};

enum class Purpose { mask, score };

/// A typed expression as a list of steps, the last of which gives the result. Being flat, it is run without recursion.
/// As in torch, every step is run for every pair: neither `&` nor `where` shields an operand from a fault.
struct Program {
  /// For a score, a real may be divided by zero and any real may become an integer, as in torch: score_mods do both in
  /// the branch of a `where` that is not taken.
  Purpose purpose = Purpose::mask;
  std::vector<Step> steps;
  std::vector<Table> tables;
};

/// One pair, a step at a time. Throws InputError on a fault.
bool evaluate_pair(const Program& program, Index b, Index h, Index q_idx, Index kv_idx);

/// One tile, a row of keys at a time; what does not depend on the query is computed once. Throws as evaluate_pair does.
void evaluate_tile(const Program& program, const MaskRegion& tile, TileBits& bits);

/// What interval analysis proves of a region. Nothing, unless it also proves that no pair there has a fault.
std::optional<Coverage> analyse_region(const Program& program, const MaskRegion& region);

}  // namespace attnparity::inline call::expression

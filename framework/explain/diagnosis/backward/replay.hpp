#pragma once

#include <array>
#include <functional>
#include <string>

#include "framework/explain/diagnosis/row_call.hpp"

namespace attnparity::inline explain {

/// One query's backward pass, spelt out so that a hypothesis can edit any part of it.
struct BackwardRow {
  RowCall call;
  Index kv_head = 0;
  double lse = 0;  ///< The forward pass's, so P no longer sums to 1 once the scores are edited.
  std::vector<double> dout = {};
  double delta = 0;
  bool cap_slope = true;
  bool later_slope = true;
  std::array<double, 3> factors = {1, 1, 1};  ///< Of what it adds to dQ, dK and dV.
  /// What dropout multiplies a kept weight by, in dP and in dV.
  std::array<double, 2> kept_factors = {call.kept_factor, call.kept_factor};
  std::vector<double> p = {};
  std::vector<double> dp = {};
  std::vector<double> ds = {};  ///< Without the scale.
};

/// A fault of the backward pass, with all its parameters set.
struct BackwardVariant {
  std::string_view id = {};
  std::string deed = {};  ///< Follows "The backward pass".
  std::function<void(BackwardRow&)> edit = [](BackwardRow&) {};
  bool edits_dp = false;  ///< The edit is made once P and dP are known, and not at the start.
};

/// Consecutive rows of a gradient, in fp64.
struct PredictedRows {
  std::vector<double> values;
  std::vector<double> variance;  ///< Of each row's typical element, from the errors of P or dS.
};

/// Recomputes gradients under a hypothesis, in memory linear in length.
class BackwardReplay {
 public:
  explicit BackwardReplay(const Failure& failure) : failure_(failure), reader_(failure.problem(), failure.outputs) {}

  BackwardRow run(const RowId& at, const BackwardVariant& variant);
  PredictedRows dq(const BackwardRow& row);
  /// In the order of Gradient: dQ of the query heads that the problem gives this KV head, and its dK and dV.
  std::array<PredictedRows, 3> group(Index b, Index kv_head, const BackwardVariant& variant);

 private:
  const Failure& failure_;
  CallReader reader_;
};

}  // namespace attnparity::inline explain

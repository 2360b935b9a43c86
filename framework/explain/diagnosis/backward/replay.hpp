#pragma once

#include <array>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "framework/explain/diagnosis/row_call.hpp"

namespace attnparity::inline explain {

/// One query's backward pass, spelt out so that a hypothesis can edit any part of it.
struct BackwardRow {
  RowCall call;
  double lse = 0;  ///< The forward pass's, so P no longer sums to 1 once the scores are edited.
  std::vector<double> dout;
  double delta = 0;
  bool cap_slope = true;
  bool later_slope = true;
  double dq_factor = 1;
  double dk_factor = 1;
  bool reaches_keys = true;  ///< Whether it adds to dK and dV.
};

/// A fault of the backward pass, with all its parameters set.
struct BackwardVariant {
  std::string_view id;
  std::string text;  ///< A sentence that says what the backend did.
  std::function<void(BackwardRow&)> edit = [](BackwardRow&) {};
  Index (*kv_head)(Index q_head, const Shape&) = [](Index h, const Shape& shape) { return shape.kv_head(h); };
};

/// Consecutive rows of a gradient, in fp64.
struct PredictedRows {
  std::vector<double> values;
  std::vector<double> variance;  ///< Of each row's typical element, from the errors of P or dS.
};

/// Recomputes gradients under a hypothesis, in one batch entry, in memory linear in length.
class BackwardReplay {
 public:
  BackwardReplay(const Failure& failure, Index b);

  /// Query i of head h, as the variant has it.
  BackwardRow read(Index h, Index i, const BackwardVariant& variant);
  /// Its row of dQ. `kv_head` is the one that it reads.
  PredictedRows dq(const BackwardRow& row, Index kv_head);
  /// In the order of Gradient: dQ of the query heads that the problem gives this KV head, and its dK and dV.
  std::array<PredictedRows, 3> group(Index kv_head, const BackwardVariant& variant);

 private:
  void factors(const BackwardRow& row, Index kv_head, std::span<double> p, std::span<double> ds);
  PredictedRows dq_from(const BackwardRow& row, Index kv_head, std::span<const double> ds);
  double relative_variance(const BackwardRow& row) const;
  void add_strip(Index h, Index first, Index kv_head, const BackwardVariant& variant,
                 std::array<PredictedRows, 3>& sums);

  const Problem& problem_;
  const Tensor& lse_;
  Index b_;
  CallReader reader_;
};

}  // namespace attnparity::inline explain

#pragma once

#include <vector>

#include "framework/explain/diagnosis/backward/replay.hpp"

namespace attnparity::inline explain {

/// What a prediction leaves of a gradient, in units of its noise.
struct Leftover {
  double element = 0;  ///< The largest share of an element's allowance.
  double energy = 0;
  Index elements = 0;

  Leftover& operator+=(const Leftover& other);
  /// Up to 1, it passes the judge's tests of elements and of energy.
  double share(double alpha) const;
};

/// One gradient of a failed call, beside its budgets. Rows are numbered as in the tensor.
class GradientResiduals {
 public:
  GradientResiduals(const Failure& failure, const Tensor& got, const Tensor& exact, Budgets budgets);

  const Tensor& got() const { return got_; }
  /// The rows that belong to one KV head, numbered b * Hkv + its index, are consecutive, and this many.
  Index group_rows() const { return group_rows_; }
  /// The share that the reference itself leaves in each row, and in each KV head's rows together.
  const std::vector<double>& row_shares() const { return row_shares_; }
  const std::vector<double>& group_shares() const { return group_shares_; }
  /// The factor that takes the reference closest to the backend's gradient, in a KV head's rows.
  double gain(Index group) const;
  /// A prediction may be larger than the reference, so its own variance widens the honest budgets.
  Leftover leftover(Index first_row, const PredictedRows& predicted) const;

 private:
  std::span<const double> exact_row(Index row) const;
  Leftover of_row(Index row, std::span<const double> predicted, double variance) const;

  const Tensor& got_;
  const Tensor& exact_;
  Budgets budgets_;
  FloatFormat format_;
  double z_;
  Index group_rows_;
  std::vector<double> row_shares_;
  std::vector<double> group_shares_;
};

}  // namespace attnparity::inline explain

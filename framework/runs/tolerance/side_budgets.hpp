#pragma once

#include <optional>
#include <span>
#include <vector>

#include "framework/judge/oracle.hpp"

// The oracle's budgets as a tolerance needs them: for one side of a comparison, and for inputs other than these.
namespace attnparity::inline runs {

/// One side's budget of one row. The fp64 result has zeros.
struct RowBudget {
  std::span<const double> centre;
  std::vector<double> allowance;
  std::vector<double> slack;
  std::vector<double> sigma;        ///< From the rounding of P, over inputs of this distribution.
  std::vector<double> small_sigma;  ///< Of weights that underflow. `allowance` leaves them out.
  /// Of an element that cancels to 0: its largest error among the replicas, and its slack. Only a refined budget has
  /// them.
  double noise_at_zero = 0;
  double slack_at_zero = 0;
};

/// One side's budgets of one tensor, by row. The fp64 result has no `budgets`.
class SideBudgets {
 public:
  SideBudgets(const Tensor& exact, Budgets budgets, double z);

  const Tensor& exact() const { return exact_; }
  std::span<const double> exact_row(Index row) const;
  const Expectation* expectation() const { return budgets_.expectation.get(); }
  double z() const { return z_; }

  RowBudget streamed(Index row) const;
  std::vector<RowBudget> refined(std::span<const Index> rows) const;

 private:
  const Tensor& exact_;
  Budgets budgets_;
  double z_;
};

// For a kernel of `profile`, or without one for the fp64 result. They are valid while the oracle lives.

SideBudgets output_budgets(Oracle& oracle, const std::optional<Profile>& profile);

/// In the order of Gradient.
std::vector<SideBudgets> gradient_budgets(Oracle& oracle, const std::optional<Profile>& profile);

}  // namespace attnparity::inline runs

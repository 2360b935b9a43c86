#pragma once

#include <array>
#include <vector>

#include "framework/judge/limits.hpp"
#include "framework/judge/row_view.hpp"

namespace attnparity::inline judge {

/// The errors of a set of rows, added up, for the tests that no single element could fail.
class Pool {
 public:
  enum Test { energy, total_energy, gain, gain_energy, rounded_scores, test_count };
  /// Each test's statistic over its limit.
  using Shares = std::array<double, test_count>;

  void add(const RowMeasures& row, Index channels);
  /// With replicas for every row, the limits also cover whatever the rows and channels share in their errors.
  /// Without, they take all as independent, and are never wider.
  void add_replicas(const std::vector<ReplicaSums>& row);

  Shares shares(const Limits& limits) const;
  /// Just the first of them.
  double energy_share(const Limits& limits) const;

 private:
  double along_limit(const Limits& limits, double slack, ReplicaSums::Along ReplicaSums::* direction) const;
  double sampled_energy_limit(const Limits& limits, double ReplicaSums::* field) const;

  double rows_ = 0;
  double elements_ = 0;
  double energy_ = 0;
  double total_energy_ = 0;
  double gain_energy_ = 0;
  Projection gain_;
  Projection tilt_;
  std::vector<ReplicaSums> replicas_;
};

}  // namespace attnparity::inline judge

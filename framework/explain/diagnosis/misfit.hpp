#pragma once

#include <vector>

#include "framework/explain/diagnosis/row_call.hpp"

namespace attnparity::inline explain {

/// A row as the problem states it, with what it takes to weigh a prediction against the backend's output.
struct WeighedRow {
  RowCall call;
  std::vector<double> precision;  ///< One over the noise of each channel, then of the LSE; 0 for what is left out.
  double baseline = 0;            ///< The misfit of the reference itself; 0 where the output is not finite.
};

/// A cheap measure of how far an edited row lies from the backend's output: the sum of the squared differences, in
/// units of the noise. It fits, screens and ranks. Only the judge confirms.
class Misfit {
 public:
  Misfit(const Failure& failure, bool with_lse);

  WeighedRow weigh(RowCall call, Index row) const;
  /// Appends the differences, in units of the noise, to `residuals`.
  void add_residuals(const WeighedRow& row, const RowCall& edited, std::vector<double>& residuals);
  /// Infinite where no rounding could close the gap.
  double of(const WeighedRow& row, const RowCall& edited);
  /// Whether the row last given to of() saw a key and had a finite output, so that a judge can judge it.
  bool judgeable() const { return judgeable_; }
  /// How many rows have been computed.
  Index evaluations() const { return evaluations_; }

 private:
  double reach_of_rounding(const RowCall& call) const;

  const Failure& failure_;
  Evidence evidence_;
  bool with_lse_;
  Prediction prediction_;
  std::vector<double> residuals_;
  bool judgeable_ = false;
  Index evaluations_ = 0;
};

double sum_of_squares(std::span<const double> values);

}  // namespace attnparity::inline explain

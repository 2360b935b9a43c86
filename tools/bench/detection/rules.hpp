#pragma once

#include <map>
#include <string>
#include <vector>

#include "framework/base/tensor/tensor.hpp"

namespace attnparity::bench {

/// What the outputs of one case are measured against. docs/reference/faults.md gives each definition.
class Yardstick {
 public:
  /// `exact` is the fp64 output; `eager` and `twin` are those of eager attention and of the honest twin.
  Yardstick(const Tensor& exact, const Tensor& eager, const Tensor& twin);

  /// Whether `out` passes, for each peer that has a rule for its dtype. NaN passes none.
  std::map<std::string, bool> peers_pass(const Tensor& out) const;
  /// The largest ratio of a row's error to the honest error of that row; infinite for NaN.
  double error_ratio(const Tensor& out) const;

 private:
  std::vector<double> row_errors(const Tensor& out) const;

  DType dtype_;
  Index channels_;
  std::vector<double> exact_;
  std::vector<double> rounded_;  ///< exact_, in the input type.
  double eager_max_error_;       ///< Against rounded_.
  double eager_mean_error_;
  std::vector<double> honest_row_errors_;
};

}  // namespace attnparity::bench

#pragma once

#include <functional>
#include <optional>
#include <string>

#include "reference/backward_strip.hpp"

// The gradient of a bias, of slopes, of sinks or of a score_mod's tensor is the sum over pairs of p (dP - delta) c,
// where c is the derivative of the pair's score in the element. A sink is a pair whose dP is 0.
namespace attnparity {

struct ParameterGradient {
  Problem problem;
  NoiseModel model;
  std::optional<Tensor> out;  ///< A kernel's, from which it may take delta.
  std::string name;
  Dims shape;  ///< Along an axis of size 1, the gradient is summed.
};

struct ParameterTerm {
  Index element;  ///< Row-major, in the gradient's shape.
  Index row;
  const QueryStats& query;
  double p;
  double dp;
  Bounded score;
  Bounded derivative;
  double dp_width = 0;
  double moved = 0;  ///< As moved_residual().

  double residual() const { return times(p, dp - query.delta); }
  double value() const { return times(residual(), derivative.value); }
};

/// Row by row, on one thread, so that sums have one order.
void for_each_parameter_term(const ParameterGradient& gradient, const std::function<void(const ParameterTerm&)>& visit);

}  // namespace attnparity

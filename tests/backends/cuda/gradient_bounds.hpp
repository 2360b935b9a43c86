#pragma once

#include <array>

#include "framework/call/backend/backend.hpp"

namespace attnparity::testing {

/// What a backward pass rounds to the input type: only its results; or also P and dS, with delta from its output.
enum class Roundings { results, fused };

/// The elements of dq, dk and dv that lie outside their bounds.
using Violations = std::array<Index, 3>;
inline constexpr Violations no_violations{};

/// First-order worst cases around plain_gradients, which need nothing of the judge.
class GradientBounds {
 public:
  explicit GradientBounds(const Problem& problem, double largest_score = 32);
  Violations violations(const Outputs& outputs, Roundings roundings) const;

 private:
  Problem problem_;
  double weight_error_;  ///< Relative. It also covers the error of a sum in fp32.
  Gradients exact_;
  Tensor weights_;
};

}  // namespace attnparity::testing

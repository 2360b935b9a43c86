#pragma once

#include <array>

#include "framework/call/expression/program.hpp"
#include "framework/call/score/arithmetic.hpp"

// Running error analysis of one step of a score_mod. docs/internals/method.md has the derivation.
namespace attnparity::inline call::expression {

/// A step's result, unrounded, and its derivative in each of its real operands.
struct Partials {
  Bounded result;
  std::array<Bounded, 2> slopes = {};
};

class StepAnalysis {
 public:
  StepAnalysis(const Step& step, const ScoreArithmetic& arithmetic);

  /// For a step that is continuous in its operands. One that has a single operand is given it twice.
  Partials of(const Bounded& a, const Bounded& b) const;
  /// For a result that comes of no real operand: an integer, a table's element, a constant.
  Partials of_exact(double value) const;
  /// Relative, of what the backward pass computes in this step.
  double backward_roundoff() const { return backward_roundoff_; }

 private:
  /// The result's width is the error of the operation itself, before it is rounded.
  Partials local(const Bounded& a, const Bounded& b) const;
  Partials of_function(const Bounded& a) const;
  /// The most by which the result moves within the reach of the error of `a`.
  double secant(const Bounded& a, const Bounded& b, double value) const;
  double rounding(double value, bool is_known) const;

  const Step& step_;
  const ScoreArithmetic& arithmetic_;
  FloatFormat format_;
  double backward_roundoff_;
};

}  // namespace attnparity::inline call::expression

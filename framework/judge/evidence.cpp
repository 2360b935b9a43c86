#include "framework/judge/evidence.hpp"

#include <algorithm>
#include <utility>

namespace attnparity::inline judge {
namespace {

Evidence evidence_of(const Tensor& got, const Tensor& exact, const Expectation& expectation, RowRefinement refine,
                     DType input, double alpha) {
  return {got, exact, expectation, std::move(refine), float_format(input), coarser(got.dtype(), input), alpha};
}

}  // namespace

Evidence output_evidence(Oracle& oracle, const BudgetSpec& spec, const Tensor& out, double alpha) {
  const Expectation& expectation = oracle.expectation(spec);  // Before exact(), which then comes free.
  const auto refine = [&oracle, spec](std::span<const Index> rows) { return oracle.refine(spec, rows); };
  return evidence_of(out, oracle.exact().out, expectation, refine, oracle.problem().dtype(), alpha);
}

Evidence gradient_evidence(const Tensor& got, const Tensor& exact, const Budgets& budgets, DType input, double alpha) {
  return evidence_of(got, exact, *budgets.expectation, budgets.refine, input, alpha);
}

FloatFormat coarser(DType a, DType b) {
  const FloatFormat x = float_format(a);
  const FloatFormat y = float_format(b);
  // bf16 is the coarser in its normal range, and fp16 among its own subnormals.
  const double epsilon = std::max(x.epsilon, y.epsilon);
  const double least_spacing = std::max(x.min_normal * x.epsilon, y.min_normal * y.epsilon);
  return {epsilon, least_spacing / epsilon, std::min(x.max_finite, y.max_finite)};
}

}  // namespace attnparity::inline judge

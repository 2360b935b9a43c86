#include "framework/explain/sites/replays.hpp"

#include <numbers>

namespace attnparity::inline explain {
namespace {

Tensor as_tf32(const Tensor& tensor, bool is_cut) {
  const Tensor copy = tensor.to(DType::fp64).contiguous();
  for (double& x : std::span(copy.data<double>(), copy.numel())) {
    if (std::isfinite(x)) x = is_cut ? x - std::fmod(x, ulp(x, tf32_format)) : round_to(x, tf32_format);
  }
  return copy.to(DType::fp32);
}

}  // namespace

std::vector<Field> tf32_shifts(const Failure& failure, const ErrorSample& sample) {
  const Problem& problem = failure.problem();
  if (problem.dtype() != DType::fp32) return {};
  const Field exact = sample.rows_of(failure.oracle.on_queries(sample.queries())->exact().out);
  std::vector<Field> shifts;
  for (const bool is_cut : {false, true}) {
    const auto oracle = failure.make_oracle(
        problem.with_inputs(as_tf32(problem.q(), is_cut), as_tf32(problem.k(), is_cut), as_tf32(problem.v(), is_cut)));
    shifts.push_back(sample.rows_of(oracle->on_queries(sample.queries())->exact().out) - exact);
  }
  return shifts;
}

std::vector<Field> lse_shifts(const Failure& failure, const ErrorSample& sample) {
  const auto oracle = failure.oracle.on_queries(sample.queries());
  const Outputs& exact = oracle->exact();
  std::vector<Field> shifts;
  for (const double unit : {1.0, std::numbers::log2e}) {
    Field& shift = shifts.emplace_back(sample.rows_of(exact.out));
    for (std::size_t r = 0; r < shift.size(); ++r) {
      const double lse = exact.lse->data<double>()[sample.rows()[r]];
      const double gain = std::expm1(lse - round_to(lse * unit, failure.problem().dtype()) / unit);
      for (double& x : shift[r]) x *= gain;
    }
  }
  return shifts;
}

}  // namespace attnparity::inline explain

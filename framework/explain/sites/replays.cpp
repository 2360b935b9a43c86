#include "framework/explain/sites/replays.hpp"

#include <numbers>

namespace attnparity::inline explain {
namespace {

/// Padding still takes no memory.
Tensor as_tf32(const Tensor& tensor, const std::function<Index(Index)>& length, bool is_cut) {
  Tensor copy = Tensor::sparse_zeros(DType::fp32, tensor.shape());
  std::vector<double> row(tensor.size(3));
  for (Index head = 0; head < tensor.size(0) * tensor.size(1); ++head) {
    const Index b = head / tensor.size(1);
    for (Index i = 0; i < length(b); ++i) {
      tensor.read({b, head % tensor.size(1), i}, row);
      for (double& x : row) {
        if (std::isfinite(x)) x = is_cut ? x - std::fmod(x, ulp(x, tf32_format)) : round_to(x, tf32_format);
      }
      copy.write({b, head % tensor.size(1), i}, row);
    }
  }
  return copy;
}

}  // namespace

std::vector<Field> tf32_shifts(const Failure& failure, const ErrorSample& sample) {
  const Problem& problem = failure.problem();
  if (problem.dtype() != DType::fp32) return {};
  const Field exact = sample.rows_of(failure.oracle.on_queries(sample.queries())->exact().out);
  const auto queries = [&](Index b) { return problem.shape().queries(b); };
  const auto keys = [&](Index b) { return problem.shape().keys(b); };
  std::vector<Field> shifts;
  for (const bool is_cut : {false, true}) {
    const auto oracle = failure.make_oracle(problem.without_dout().standing_for(
        as_tf32(problem.q(), queries, is_cut), as_tf32(problem.k(), keys, is_cut), as_tf32(problem.v(), keys, is_cut)));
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

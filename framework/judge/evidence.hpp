#pragma once

#include <span>
#include <vector>

#include "framework/judge/confirm.hpp"
#include "framework/judge/oracle.hpp"

namespace attnparity::inline judge {

/// One backend's output, or one of its gradients, beside what was expected of it.
struct Evidence {
  const Tensor& out;
  const Tensor& exact;
  const Expectation& expectation;
  RowRefinement refine;
  FloatFormat input;
  FloatFormat format;  ///< What `out` was rounded to.
  double alpha;

  Index row_count() const { return std::ssize(expectation.rows); }
  Index dim() const { return out.size(3); }

  /// In which to refine its rows. One that fails usually does so in its worst row, and long rows are dear.
  Batches batches() const {
    const Index keys = std::ranges::max(expectation.rows, {}, &RowExpectation::visible_keys).visible_keys;
    return {std::clamp<Index>((1 << 13) / std::max<Index>(keys, 1), 1, 8), 256};
  }
  /// (b, h, position).
  std::vector<Index> row_index(Index row) const {
    return {row / out.size(2) / out.size(1), row / out.size(2) % out.size(1), row % out.size(2)};
  }
  std::span<const double> centre(Index row) const {
    return {expectation.centre.data<double>() + row * dim(), static_cast<std::size_t>(dim())};
  }
};

/// Of an output of the oracle's problem. It refers to `oracle` and `out`.
Evidence output_evidence(Oracle& oracle, const BudgetSpec& spec, const Tensor& out, double alpha);
/// Of a gradient of a problem whose dtype is `input`. It refers to the first three arguments.
Evidence gradient_evidence(const Tensor& got, const Tensor& exact, const Budgets& budgets, DType input, double alpha);

/// The format whose spacing is the wider of the two at every size. A result that was saved in another type than it
/// was computed in has been rounded to both.
FloatFormat coarser(DType a, DType b);

/// Row number `row` of a tensor [B, H, Lq, channels].
inline void read_row(const Tensor& tensor, Index row, std::span<double> values) {
  const Index head = row / tensor.size(2);
  tensor.read({head / tensor.size(1), head % tensor.size(1), row % tensor.size(2)}, values);
}

/// Half the gap between `got` and its neighbour on the side of `centre`: all that rounding it can explain.
inline double rounding_room(double got, double centre, const FloatFormat& format) {
  return ulp(std::abs(centre) < std::abs(got) ? got * (1 - 0x1p-40) : got, format) / 2;
}

}  // namespace attnparity::inline judge

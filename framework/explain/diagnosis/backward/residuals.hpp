#pragma once

#include <numeric>

#include "framework/explain/diagnosis/backward/replay.hpp"
#include "framework/explain/diagnosis/misfit.hpp"
#include "framework/judge/limits.hpp"

namespace attnparity::inline explain {

/// What a prediction leaves of a gradient, in units of its noise.
struct Leftover {
  double element = 0;  ///< The largest share of an element's allowance.
  double energy = 0;
  double elements = 0;

  Leftover& operator+=(const Leftover& other) {
    return *this = {std::max(element, other.element), energy + other.energy, elements + other.elements};
  }
  /// Up to 1, it passes the judge's tests of elements and of energy.
  double share(double alpha) const {
    return std::max(element, std::sqrt(share_of(energy, Limits(alpha, 1).energy(elements))));
  }
};

/// One gradient of a failed call, beside its budgets. Rows are numbered as in the tensor.
struct GradientResiduals {
  Gradient which;
  Result& result;
  const Tensor& got;
  const Tensor& exact;
  Budgets budgets;
  FloatFormat format;
  double z;
  Index group_rows;  ///< The rows that belong to one KV head, numbered b * Hkv + its index, are consecutive.

  bool failed() const { return result.verdict == Verdict::fail; }
  std::span<const double> exact_row(Index row) const {
    return {exact.data<double>() + row * exact.size(3), static_cast<std::size_t>(exact.size(3))};
  }

  /// The factor that takes the reference closest to the backend's gradient, in a KV head's rows.
  double gain(Index group) const {
    std::vector<double> values(got.size(3));
    double along = 0;
    double size = 0;
    for (Index row = group * group_rows; row < (group + 1) * group_rows; ++row) {
      if (budgets.expectation->rows[row].left_out) continue;
      read_row(got, row, values);
      along += std::transform_reduce(values.begin(), values.end(), exact_row(row).begin(), 0.0);
      size += sum_of_squares(exact_row(row));
    }
    return along / size;
  }

  /// A prediction may be larger than the reference, so its own variance widens the honest budgets.
  Leftover of_row(Index row, std::span<const double> predicted, double variance = 0) const {
    const Expectation& honest = *budgets.expectation;
    std::vector<double> values(predicted.size());
    read_row(got, row, values);
    Leftover left;
    if (honest.rows[row].left_out) return left;
    for (Index c = 0, at = row * got.size(3); c < got.size(3); ++c, ++at) {
      const double replayed = honest.centre.data<double>()[at] - exact.data<double>()[at];
      const bool exempt = honest.rows[row].visible_keys == 0 && std::isfinite(values[c]);
      if (exempt || !std::isfinite(replayed)) continue;
      const double centre = predicted[c] + replayed;
      const double error = std::abs(values[c] - centre);
      const double sigma = std::max<double>(honest.sigma[at], std::sqrt(variance));
      const double allowed = ulp(centre, format) + honest.allowance[at] + z * (sigma - honest.sigma[at]);
      left +=
          {share_of(error, allowed), std::pow(share_of(error, spread(centre, sigma, honest.slack[at], format)), 2), 1};
    }
    return left;
  }

  /// With no prediction, what the reference itself leaves.
  Leftover of_group(Index group, const PredictedRows* predicted = nullptr) const {
    const Index dim = got.size(3);
    Leftover left;
    for (Index i = 0, row = group * group_rows; i < group_rows; ++i, ++row) {
      left += predicted == nullptr
                  ? of_row(row, exact_row(row))
                  : of_row(row, std::span(predicted->values).subspan(i * dim, dim), predicted->variance[i]);
    }
    return left;
  }

  /// Of what the reference leaves in each row.
  std::vector<double> row_shares(double alpha) const {
    std::vector<double> shares(got.numel() / got.size(3));
    for (Index row = 0; row < std::ssize(shares); ++row) shares[row] = of_row(row, exact_row(row)).share(alpha);
    return shares;
  }
};

}  // namespace attnparity::inline explain

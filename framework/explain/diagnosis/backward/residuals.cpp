#include "framework/explain/diagnosis/backward/residuals.hpp"

#include <algorithm>
#include <numeric>

#include "framework/explain/diagnosis/misfit.hpp"
#include "framework/judge/limits.hpp"

namespace attnparity::inline explain {

Leftover& Leftover::operator+=(const Leftover& other) {
  element = std::max(element, other.element);
  energy += other.energy;
  elements += other.elements;
  return *this;
}

double Leftover::share(double alpha) const {
  return std::max(element, std::sqrt(share_of(energy, Limits(alpha, 1).energy(static_cast<double>(elements)))));
}

GradientResiduals::GradientResiduals(const Failure& failure, const Tensor& got, const Tensor& exact, Budgets budgets)
    : got_(got),
      exact_(exact),
      budgets_(std::move(budgets)),
      format_(std::ranges::max({float_format(got.dtype()), float_format(failure.problem().dtype())}, {},
                               &FloatFormat::epsilon)),
      z_(budget_spec(failure.problem(), failure.profile, failure.options).z),
      group_rows_(got.size(1) / failure.shape().kv_heads * got.size(2)) {
  for (Index group = 0; group < failure.shape().batch * failure.shape().kv_heads; ++group) {
    Leftover together;
    for (Index row = group * group_rows_; row < (group + 1) * group_rows_; ++row) {
      const Leftover alone = of_row(row, exact_row(row), 0);
      row_shares_.push_back(alone.share(failure.options.alpha));
      together += alone;
    }
    group_shares_.push_back(together.share(failure.options.alpha));
  }
}

std::span<const double> GradientResiduals::exact_row(Index row) const {
  return {exact_.data<double>() + row * exact_.size(3), static_cast<std::size_t>(exact_.size(3))};
}

double GradientResiduals::gain(Index group) const {
  std::vector<double> got(got_.size(3));
  double along = 0;
  double size = 0;
  for (Index row = group * group_rows_; row < (group + 1) * group_rows_; ++row) {
    read_row(got_, row, got);
    along += std::transform_reduce(got.begin(), got.end(), exact_row(row).begin(), 0.0);
    size += sum_of_squares(exact_row(row));
  }
  return along / size;
}

Leftover GradientResiduals::leftover(Index first_row, const PredictedRows& predicted) const {
  const Index dim = got_.size(3);
  Leftover total;
  for (Index i = 0; i < std::ssize(predicted.variance); ++i) {
    total += of_row(first_row + i, std::span(predicted.values).subspan(i * dim, dim), predicted.variance[i]);
  }
  return total;
}

Leftover GradientResiduals::of_row(Index row, std::span<const double> predicted, double variance) const {
  const Expectation& honest = *budgets_.expectation;
  const Index dim = std::ssize(predicted);
  std::vector<double> got(dim);
  read_row(got_, row, got);
  Leftover left;
  for (Index c = 0; c < dim; ++c) {
    const Index at = row * dim + c;
    const double replayed = honest.centre.data<double>()[at] - exact_.data<double>()[at];
    const bool exempt = honest.rows[row].visible_keys == 0 && std::isfinite(got[c]);
    if (exempt || !std::isfinite(replayed)) continue;
    const double centre = predicted[c] + replayed;
    const double error = std::abs(got[c] - centre);
    const double sigma = std::max<double>(honest.sigma[at], std::sqrt(variance));
    const double allowed = ulp(centre, format_) + honest.allowance[at] + z_ * (sigma - honest.sigma[at]);
    const double in_noise = share_of(error, spread(centre, sigma, honest.slack[at], format_));
    left += {share_of(error, allowed), in_noise * in_noise, 1};
  }
  return left;
}

}  // namespace attnparity::inline explain

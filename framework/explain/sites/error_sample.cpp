#include "framework/explain/sites/error_sample.hpp"

#include <algorithm>
#include <functional>
#include <set>

#include "framework/judge/limits.hpp"
#include "framework/judge/pool_sample.hpp"

namespace attnparity::inline explain {
namespace {

/// A ratio of likelihoods of 1,000.
constexpr double decisive = 6.9;

const Tensor& tensor_of(const Failure& failure, Role role) { return *find_tensor(failure.outputs, role); }

template <class Function>
double mean_over(const Field& x, const Field& variances, Function term) {
  double sum = 0;
  double count = 0;
  for (std::size_t r = 0; r < x.size(); ++r) {
    for (std::size_t c = 0; c < x[r].size(); ++c, ++count) sum += term(x[r][c]) / variances[r][c];
  }
  return sum / count;
}

struct RowFit {
  double factor = 0;
  double log_likelihood = -infinity;
};

/// Of normal errors whose variance is base + factor x added. The factor is 0, or on a grid of half octaves.
RowFit fit_row(std::span<const double> errors, std::span<const double> base, std::span<const double> added,
               double most) {
  RowFit best;
  for (int step = 0; step <= 56; ++step) {
    const double factor = step == 56 ? 0 : most * std::exp2(-step / 2.0);
    double sum = 0;
    for (std::size_t c = 0; c < errors.size(); ++c) {
      const double variance = base[c] + factor * added[c];
      sum -= (errors[c] * errors[c] / variance + std::log(variance)) / 2;
    }
    if (sum > best.log_likelihood) best = {factor, sum};
  }
  return best;
}

/// Whether the errors add up over the rows, channel by channel.
bool rows_err_alike(const Field& errors, const Field& variances) {
  std::vector<double> sums(errors.front().size());
  std::vector<double> squares(sums.size());
  for (std::size_t r = 0; r < errors.size() && errors[r].size() == sums.size(); ++r) {
    for (std::size_t c = 0; c < sums.size(); ++c) {
      sums[c] += errors[r][c] / std::sqrt(variances[r][c]);
      squares[c] += errors[r][c] * errors[r][c] / variances[r][c];
    }
  }
  double energy = 0;
  for (std::size_t c = 0; c < sums.size(); ++c) energy += squares[c] > 0 ? sums[c] * sums[c] / squares[c] : 0;
  return energy > Limits(decisive).energy(static_cast<double>(sums.size()));
}

}  // namespace

Field operator+(Field a, const Field& b) {
  for (std::size_t r = 0; r < a.size(); ++r) std::ranges::transform(a[r], b[r], a[r].begin(), std::plus{});
  return a;
}

Field operator-(Field a, const Field& b) {
  for (std::size_t r = 0; r < a.size(); ++r) std::ranges::transform(a[r], b[r], a[r].begin(), std::minus{});
  return a;
}

Field without_gains(const Field& values, const ErrorSample::Model& model) {
  Field rest = model.errors;
  for (std::size_t r = 0; r < rest.size(); ++r) {
    double along = 0;
    double size = 0;
    for (std::size_t c = 0; c < rest[r].size(); ++c) {
      along += values[r][c] * rest[r][c] / model.variances[r][c];
      size += values[r][c] * values[r][c] / model.variances[r][c];
    }
    for (std::size_t c = 0; c < rest[r].size() && size > 0; ++c) rest[r][c] -= along / size * values[r][c];
  }
  return rest;
}

double mean_energy(const Field& x, const Field& variances) {
  return mean_over(x, variances, [](double value) { return value * value; });
}

double mean_ratio(const Field& x, const Field& variances) { return mean_over(x, variances, std::identity{}); }

ErrorSample::ErrorSample(const Failure& failure, std::vector<Role> tensors)
    : failure_(failure), tensors_(std::move(tensors)) {
  const std::vector<RowExpectation>& queries = failure.evidence().expectation.rows;
  // A refined row costs in proportion to its terms. 16 rows are the fewest whose signs can be told from chance.
  const Index wanted = std::clamp<Index>((1 << 15) / std::max(failure.shape().kv_len, failure.shape().q_len), 16, 64);
  for (const Role role : tensors_) {
    const Tensor& tensor = tensor_of(failure, role);
    std::vector<Index> live;
    for (Index row = 0; row < tensor.numel() / tensor.size(3); ++row) {
      const Index b = row / tensor.size(2) / tensor.size(1);
      const bool is_real_key = failure.shape().queries(b) > 0 && row % tensor.size(2) < failure.shape().keys(b);
      if (tokens_of(role) == Tokens::keys ? is_real_key : queries[row].visible_keys > 0) live.push_back(row);
    }
    for (const Index row : rows_.emplace_back(pool_sample(live, wanted))) {
      read_row(tensor, row, values_.emplace_back(tensor.size(3)));
    }
  }
}

std::vector<Index> ErrorSample::queries() const {
  std::set<Index> queries;
  for (const Index row : rows_.front()) queries.insert(row % failure_.shape().q_len);
  return {queries.begin(), queries.end()};
}

Field ErrorSample::rows_of(const Tensor& out) const {
  Field field;
  for (const Index row : rows()) read_row(out, row, field.emplace_back(out.size(3)));
  return field;
}

ErrorSample::Model ErrorSample::model(const BudgetSpec& spec, bool with_result) const {
  const auto oracle = failure_.oracle.on_queries(tensors_.front() == Role::out ? queries() : std::vector<Index>{});
  std::array<Budgets, 3> gradients;
  if (tensors_.front() != Role::out) gradients = oracle->gradient_budgets(spec, failure_.outputs.out);
  const FloatFormat format = with_result ? float_format(failure_.problem().dtype()) : fp64_format;
  Model model{values_, values_};
  for (std::size_t t = 0, r = 0; t < tensors_.size(); ++t) {
    const auto gradient =
        std::ranges::find(gradient_tensors, tensors_[t], &GradientTensor::role) - gradient_tensors.begin();
    const bool is_out = tensors_[t] == Role::out;
    const Expectation& expectation = is_out ? oracle->expectation(spec) : *gradients[gradient].expectation;
    const std::vector<RefinedRow> refined =
        is_out ? oracle->refine(spec, rows_[t]) : gradients[gradient].refine(rows_[t]);
    for (std::size_t i = 0; i < refined.size(); ++i, ++r) {
      const std::size_t dim = values_[r].size();
      for (std::size_t c = 0; c < dim; ++c) {
        const double centre = expectation.centre.data<double>()[rows_[t][i] * dim + c];
        const double sigma =
            std::sqrt(replica_variance(refined[i].noise, static_cast<Index>(c)) / budgeted_over_typical_variance);
        model.errors[r][c] -= centre;
        model.variances[r][c] = std::pow(spread(centre, sigma, refined[i].slack[c] / spec.z, format), 2);
      }
    }
  }
  return model;
}

SiteEvidence weigh_site(const Field& values, const ErrorSample::Model& base, const Field& added,
                        const Field& of_weights) {
  std::vector<double> factors;
  double log_ratio = 0;
  double signs = 0;
  for (std::size_t r = 0; r < values.size(); ++r) {
    const auto& errors = base.errors[r];
    const auto& variances = base.variances[r];
    // No row can hold more than z^2 times a site's variance and pass. A wrong weight can be of any size.
    const RowFit fit = fit_row(errors, variances, added[r], 64);
    log_ratio += fit.log_likelihood - fit_row(errors, variances, of_weights[r], 0x1p20).log_likelihood;
    // Less than the scatter of one row's energy cannot be seen in it.
    if (mean_ratio({added[r]}, {variances}) < std::sqrt(2.0 / static_cast<double>(errors.size()))) continue;
    factors.push_back(fit.factor);
    double gain = 0;
    for (std::size_t c = 0; c < errors.size(); ++c)
      gain += (values[r][c] - errors[c]) * errors[c] / (variances[c] + added[r][c]);
    signs += std::copysign(1.0, gain);
  }
  if (factors.empty()) return {};
  const auto rows = static_cast<double>(factors.size());
  std::ranges::sort(factors);
  // A site stands for up to three roundings, and a kernel may make one. The median of a squared error is then 3/4 of
  // a third of its mean; a rounding that all of a row shares, at a high mantissa, halves that again.
  const double median = factors[factors.size() / 2];
  const Field rest = without_gains(values, base);
  const double excess = std::max(0.0, mean_energy(base.errors, base.variances) - 1);
  return {.has_size = median >= 1.0 / 8,
          .has_pattern = log_ratio > decisive && median > 0,
          .lacks_pattern = log_ratio < -decisive - std::sqrt(rows),
          .is_two_sided = rows >= 16 && std::abs(signs) <= rows / 2 + std::sqrt(rows),
          .is_gain = mean_energy(rest, base.variances) - 1 < excess / 2,
          .is_shared = rows_err_alike(rest, base.variances + added),
          .share = excess / mean_ratio(added, base.variances)};
}

}  // namespace attnparity::inline explain

#include "framework/explain/diagnosis/misfit.hpp"

#include <algorithm>
#include <numeric>

#include "framework/judge/limits.hpp"

namespace attnparity::inline explain {
namespace {

double distance(std::span<const double> a, std::span<const double> b) {
  double sum = 0;
  for (std::size_t c = 0; c < a.size(); ++c) sum += (a[c] - b[c]) * (a[c] - b[c]);
  return std::sqrt(sum);
}

void append_residuals(const WeighedRow& row, const RowCall& call, std::span<const double> out, double lse,
                      std::vector<double>& residuals) {
  for (std::size_t c = 0; c < out.size(); ++c) residuals.push_back((call.got[c] - out[c]) * row.precision[c]);
  if (row.precision.back() > 0) residuals.push_back((call.got_lse - lse) * row.precision.back());
}

}  // namespace

double sum_of_squares(std::span<const double> values) {
  return std::transform_reduce(values.begin(), values.end(), values.begin(), 0.0);
}

Misfit::Misfit(const Failure& failure, bool with_lse)
    : failure_(failure), evidence_(failure.evidence()), with_lse_(with_lse) {}

WeighedRow Misfit::weigh(RowCall call, Index row) const {
  const Expectation& expectation = evidence_.expectation;
  const Index dim = evidence_.dim();
  WeighedRow weighed{std::move(call), std::vector<double>(dim + 1)};
  const bool finite = weighed.call.got_finite();
  const std::span<const double> centre = evidence_.centre(row);
  const double norm = std::sqrt(sum_of_squares(centre));
  // A fault that enlarges the output enlarges its noise too.
  const double growth = finite ? std::max(0.0, std::sqrt(sum_of_squares(weighed.call.got)) - norm) / std::sqrt(dim) : 0;
  // One that moves the weight to other keys moves the noise to other channels, so none of them can be taken as quiet.
  const std::span<const float> sigmas(&expectation.sigma[row * dim], dim);
  const double moved = finite ? std::min(1.0, share_of(distance(weighed.call.got, centre), norm)) : 0;
  const double least_sigma = moved * std::reduce(sigmas.begin(), sigmas.end(), 0.0) / static_cast<double>(dim);
  for (Index c = 0, i = row * dim; c < dim; ++c, ++i) {
    const double sigma = std::max<double>(sigmas[c], least_sigma) + growth * evidence_.input.unit_roundoff();
    weighed.precision[c] = 1 / spread(finite ? weighed.call.got[c] : 0, sigma, expectation.slack[i], evidence_.format);
  }
  const Outputs& exact = failure_.oracle.exact();
  const double lse = exact.lse->data<double>()[row];
  if (with_lse_) {
    const double allowed = expectation.rows[row].lse_allowance + ulp(lse, float_format(failure_.outputs.lse->dtype()));
    weighed.precision[dim] = budget_spec(failure_.problem(), failure_.profile, failure_.options).z / allowed;
  }
  std::vector<double> residuals;
  append_residuals(weighed, weighed.call, {exact.out.data<double>() + row * dim, weighed.call.got.size()}, lse,
                   residuals);
  weighed.baseline = finite ? sum_of_squares(residuals) : 0;
  return weighed;
}

void Misfit::add_residuals(const WeighedRow& row, const RowCall& edited, std::vector<double>& residuals) {
  ++evaluations_;
  prediction_.compute(edited);
  append_residuals(row, edited, prediction_.out, prediction_.lse, residuals);
}

/// Every rounding at its worst and in one direction, several times over. It only spares the judge hopeless cases.
double Misfit::reach_of_rounding(const RowCall& call) const {
  constexpr double e = fp32_format.unit_roundoff();
  const Profile& profile = failure_.profile;
  const double u = std::max(evidence_.format.unit_roundoff(), profile.has(Site::tf32) ? tf32_format.epsilon : 0);
  const double logits = std::abs(call.scale) * std::sqrt(sum_of_squares(call.query)) * call.keys->largest_norm +
                        std::abs(prediction_.lse);
  const bool coarse_scores = profile.rounds_scores() || profile.has(Site::tf32);
  const double tanh_error =
      is_16_bit_float(failure_.problem().dtype()) && profile.has(Site::approximate_tanh) ? profile.tanh_error : 0;
  const double logit_error = logits * (coarse_scores ? 2 * u : 64 * e) + std::min(call.cap, logits) * tanh_error;
  const double relative = 4 * u + 4 * e * static_cast<double>(call.key_count()) + logit_error;
  return relative * prediction_.magnitude + 4 * std::sqrt(sum_of_squares(call.shift)) +
         ulp(0, evidence_.format) * static_cast<double>(call.got.size());
}

double Misfit::of(const WeighedRow& row, const RowCall& edited) {
  residuals_.clear();
  add_residuals(row, edited, residuals_);
  const bool overflows =
      !std::ranges::all_of(prediction_.out, [&](double x) { return std::abs(x) <= evidence_.format.max_finite; });
  judgeable_ = prediction_.sees_a_key && !overflows;
  if (!edited.got_finite()) return judgeable_ ? infinity : 0;
  if (overflows) return infinity;
  if (!prediction_.sees_a_key) {  // By convention such a row is 0, NaN, or the mean of V.
    if (sum_of_squares(edited.got) == 0) return 0;
    RowCall flat = edited;
    std::ranges::fill(flat.visible, 1);
    flat.weights.assign(flat.key_count(), 1 / static_cast<double>(flat.key_count()));
    prediction_.compute(flat);
  }
  if (!(distance(edited.got, prediction_.out) <= reach_of_rounding(edited))) return infinity;
  const double misfit = judgeable_ ? sum_of_squares(residuals_) : 0;
  return std::isnan(misfit) ? infinity : misfit;
}

}  // namespace attnparity::inline explain

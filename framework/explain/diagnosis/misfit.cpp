#include "framework/explain/diagnosis/misfit.hpp"

#include <algorithm>
#include <numeric>

namespace attnparity::inline explain {
namespace {

double compare_row(const WeighedRow& row, const RowCall& call, const double* out, double lse,
                   std::vector<double>& residuals) {
  residuals.resize(call.got.size());
  for (std::size_t c = 0; c < residuals.size(); ++c) residuals[c] = (call.got[c] - out[c]) * row.precision[c];
  if (row.precision.back() > 0) residuals.push_back((call.got_lse - lse) * row.precision.back());
  return std::fmin(sum_of_squares(residuals), Misfit::gross);
}

}  // namespace

WeighedRow weigh(const Failure& failure, const Symptoms& symptoms, RowCall call, Index row) {
  const Evidence evidence = failure.evidence();
  const Expectation& expectation = evidence.expectation;
  const Index dim = evidence.dim();
  const std::vector<double> got = call.got_finite() ? call.got : std::vector<double>(dim);
  WeighedRow weighed{std::move(call), std::vector<double>(dim + 1), 0, symptoms.wrong(row)};
  const Outputs& exact = failure.oracle.exact();
  const double* out = exact.out.data<double>() + row * dim;
  const double lse = exact.lse->data<double>()[row];
  // A fault that moves the weight to other keys moves the noise to other channels, and may enlarge it with the output.
  std::vector<double> error(dim);
  std::ranges::transform(got, evidence.centre(row), error.begin(), std::minus{});
  const double moved = std::sqrt(std::fmin(1, sum_of_squares(error) / sum_of_squares(evidence.centre(row))));
  const std::span<const float> sigmas(&expectation.sigma[row * dim], dim);
  const double least_sigma = moved * (std::reduce(sigmas.begin(), sigmas.end(), 0.0) / static_cast<double>(dim) +
                                      evidence.input.unit_roundoff() * std::sqrt(sum_of_squares(got) / dim));
  for (Index c = 0; c < dim; ++c) {
    const double sigma = std::max<double>(sigmas[c], least_sigma);
    weighed.precision[c] = 1 / spread(got[c], sigma, expectation.slack[row * dim + c], evidence.format);
  }
  if (symptoms.of_lse) {
    const double allowed = expectation.rows[row].lse_allowance + ulp(lse, float_format(failure.outputs.lse->dtype()));
    weighed.precision[dim] = failure.spec().z / allowed;
  }
  weighed.baseline = compare_row(weighed, weighed.call, out, lse, error);
  return weighed;
}

double Misfit::of(const WeighedRow& row, const RowCall& edited) {
  prediction.compute(edited);
  const double misfit = compare_row(row, edited, prediction.out.data(), prediction.lse, residuals);
  judgeable = prediction.sees_a_key && std::isfinite(sum_of_squares(prediction.out));
  if (!edited.got_finite()) return judgeable ? gross : 0;
  if (prediction.sees_a_key) return misfit;
  if (sum_of_squares(edited.got) == 0) return 0;  // By convention a row with no key is NaN, 0, or the mean of V.
  RowCall flat = edited;
  std::ranges::fill(flat.visible, 1);
  flat.hide_padding();
  flat.weights.assign(flat.key_count(), 1 / static_cast<double>(std::min(flat.used_keys, flat.key_count())));
  prediction.compute(flat);
  return compare_row(row, edited, prediction.out.data(), edited.got_lse, residuals);
}

}  // namespace attnparity::inline explain

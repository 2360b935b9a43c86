#include "framework/judge/row_view.hpp"

#include <algorithm>

#include "framework/base/linalg/vectorised.hpp"
#include "framework/base/numeric/round_finite.hpp"
#include "framework/judge/limits.hpp"

namespace attnparity::inline judge {
namespace {

void normalise(std::span<double> weights, double variance) {
  const double factor = variance > 0 ? 1 / std::sqrt(variance) : 0;
  for (double& weight : weights) weight *= factor;
}

void add(ReplicaSums::Along& sum, const ReplicaSums::Along& other) {
  sum.high += other.high;
  sum.low += other.low;
  sum.unrounded += other.unrounded;
}

ATTNPARITY_VECTORISED ReplicaSums::Along along(std::span<const double> weights, std::span<const double> ups,
                                               std::span<const double> downs, std::span<const double> noise) {
  double high = 0;
  double low = 0;
  double unrounded = 0;
#pragma omp simd reduction(+ : high, low, unrounded)
  for (std::size_t c = 0; c < weights.size(); ++c) {
    high += std::max(weights[c] * ups[c], weights[c] * downs[c]);
    low += std::min(weights[c] * ups[c], weights[c] * downs[c]);
    unrounded += weights[c] * noise[c];
  }
  return {high, low, unrounded};
}

double square(double x) { return x * x; }
double positive_part(double x) { return x > 0 ? x : 0; }

}  // namespace

ReplicaSums& ReplicaSums::operator+=(const ReplicaSums& other) {
  add(gain, other.gain);
  add(tilt, other.tilt);
  gain_energy += other.gain_energy;
  unrounded_gain_energy += other.unrounded_gain_energy;
  energy += other.energy;
  total_energy += other.total_energy;
  unrounded_total_energy += other.unrounded_total_energy;
  return *this;
}

RowView::RowView(const Evidence& evidence) : evidence_(evidence) {
  const std::array arrays{
      &row_.got,          &row_.allowance,    &row_.slack,  &row_.tilt_slack, &row_.energy_weights, &row_.total_weights,
      &row_.gain_weights, &row_.tilt_weights, &row_.shares, &row_.ups,        &row_.downs};
  memory_.resize(arrays.size() * evidence.dim());
  for (std::size_t i = 0; i < arrays.size(); ++i)
    *arrays[i] = std::span(memory_).subspan(i * evidence.dim(), evidence.dim());
}

bool RowView::load(Index row) {
  const RowExpectation& expected = evidence_.expectation.rows[row];
  if (expected.visible_keys == 0) return false;
  read_row(evidence_.out, row, row_.got);
  row_.centre = evidence_.centre(row);
  is_pooled_ = expected.is_pooled;
  if (!weigh(row * evidence_.dim())) return false;
  if (is_pooled_) weigh_for_pools(row * evidence_.dim(), expected.gain_sigma);
  return true;
}

ATTNPARITY_VECTORISED bool RowView::weigh(Index first) {
  const Index dim = evidence_.dim();
  const float* allowance = &evidence_.expectation.allowance[first];
  const float* slack = &evidence_.expectation.slack[first];
  const float* sigma = &evidence_.expectation.sigma[first];
  std::copy_n(allowance, dim, row_.allowance.begin());
  std::copy_n(slack, dim, row_.slack.begin());
  Index not_finite = 0;
  for (Index c = 0; c < dim; ++c) {
    row_.energy_weights[c] = 1 / (sigma[c] + row_.slack[c]);
    not_finite += (row_.got[c] - row_.centre[c]) * 0 + row_.allowance[c] >= 0 ? 0 : 1;
  }
  return not_finite == 0;
}

ATTNPARITY_VECTORISED void RowView::weigh_for_pools(Index first, double gain_sigma) {
  const Expectation& expectation = evidence_.expectation;
  const FloatFormat input = evidence_.input;
  const FloatFormat format = evidence_.format;
  const Index dim = evidence_.dim();
  const float* sigma = &expectation.sigma[first];
  const bool has_tilt = !expectation.score_tilt.empty();
  const float* tilt = has_tilt ? &expectation.score_tilt[first] : sigma;
  std::ranges::copy(row_.slack, row_.tilt_slack.begin());
  double gain_variance = square(gain_sigma);
  double tilt_variance = 0;
  const Arrays row = row_;
#pragma omp simd reduction(+ : gain_variance, tilt_variance)
  for (Index c = 0; c < dim; ++c) {
    const double precision = 1 / spread2(row.centre[c], sigma[c], row.slack[c], input);
    const double rounding_variance = square(ulp(row.centre[c], format)) * (1.0 / 12);
    row.total_weights[c] = 1 / spread2(row.centre[c], sigma[c], row.slack[c], format);
    row.gain_weights[c] = row.centre[c] * precision;  // As gain_weight(), with one division for both.
    row.tilt_weights[c] = tilt[c] * precision;
    gain_variance += square(row.gain_weights[c]) * rounding_variance;
    tilt_variance += square(row.tilt_weights[c]) * (square(sigma[c]) + rounding_variance);
  }
  normalise(row_.gain_weights, gain_variance);
  if (has_tilt) {
    normalise(row_.tilt_weights, tilt_variance);
  } else {
    std::ranges::fill(row_.tilt_weights, 0);
  }
}

void RowView::use(const RefinedRow& refined) {
  std::ranges::copy(refined.allowance, row_.allowance.begin());
  for (const std::span<double> slack : {row_.slack, row_.tilt_slack}) std::ranges::copy(refined.slack, slack.begin());
  if (refined.approximation.empty() || !is_pooled_) return;
  // The function is no further off than this row is. Its errors may have either sign whatever their size, so the test
  // may be given that size, and may weigh all rows alike.
  const Index dim = evidence_.dim();
  double shown = 0;
  double promised = 0;
  for (Index c = 0; c < dim; ++c) {
    row_.tilt_slack[c] -= refined.approximation[c];
    shown += square(row_.got[c] - row_.centre[c]) * row_.total_weights[c];
    for (Index m = 0; m < RefinedRow::replicas; ++m)
      promised += square(refined.approximation_noise[m * dim + c]) * row_.total_weights[c] / RefinedRow::replicas;
  }
  approximation_share_ = shown < promised ? std::sqrt(shown / promised) : 1;
  normalise(row_.tilt_weights, std::max(1.0, std::min(shown, promised) / static_cast<double>(dim)));
}

double RowView::allowed(Index channel) const {
  return rounding_room(row_.got[channel], row_.centre[channel], evidence_.format) + row_.allowance[channel];
}

ATTNPARITY_VECTORISED RowMeasures RowView::measure() const {
  const FloatFormat format = evidence_.format;
  const Index dim = evidence_.dim();
  double energy = 0;
  double element = 0;
  double largest_allowance = 0;
  const Arrays row = row_;
#pragma omp simd reduction(+ : energy) reduction(max : element, largest_allowance)
  for (Index c = 0; c < dim; ++c) {
    // The least by which the kernel's fp32 result must have been off.
    const double excess = std::abs(row.got[c] - row.centre[c]) - rounding_room(row.got[c], row.centre[c], format);
    const double share = share_of(excess, row.allowance[c]);
    row.shares[c] = share;
    element = share > element ? share : element;
    largest_allowance = row.allowance[c] > largest_allowance ? row.allowance[c] : largest_allowance;
    energy += square(positive_part(excess - row.slack[c]) * row.energy_weights[c]);
  }
  RowMeasures measures{.element = element,
                       .worst_channel = std::ranges::find(row_.shares, element) - row_.shares.begin(),
                       .largest_allowance = largest_allowance,
                       .histogram = histogram(element),
                       .energy = energy};
  if (is_pooled_) measure_for_pools(measures);
  return measures;
}

ATTNPARITY_VECTORISED void RowView::measure_for_pools(RowMeasures& measures) const {
  const Index dim = evidence_.dim();
  double total_energy = 0;
  double gain = 0;
  double gain_room = 0;
  double tilt = 0;
  double tilt_room = 0;
  const Arrays row = row_;
#pragma omp simd reduction(+ : total_energy, gain, gain_room, tilt, tilt_room)
  for (Index c = 0; c < dim; ++c) {
    total_energy += square(positive_part(std::abs(row.got[c] - row.centre[c]) - row.slack[c])) * row.total_weights[c];
    gain += row.gain_weights[c] * (row.got[c] - row.centre[c]);
    gain_room += std::abs(row.gain_weights[c]) * row.slack[c];
    tilt += row.tilt_weights[c] * (row.got[c] - row.centre[c]);
    tilt_room += std::abs(row.tilt_weights[c]) * row.tilt_slack[c];
  }
  measures.total_energy = total_energy;
  measures.gain = {gain, gain_room};
  measures.tilt = {tilt, tilt_room};
}

ATTNPARITY_VECTORISED std::array<std::int32_t, 11> RowView::histogram(double largest) const {
  std::array<std::int32_t, 11> counts{};
  Index above = evidence_.dim();
  for (int bin = 0; above > 0; ++bin) {
    const double edge = bin < 10 ? (bin + 1) / 10.0 : infinity;
    const Index still_above =
        largest > edge ? std::ranges::count_if(row_.shares, [&](double x) { return x > edge; }) : 0;
    counts[bin] = static_cast<std::int32_t>(above - still_above);
    above = still_above;
  }
  return counts;
}

ATTNPARITY_VECTORISED void RowView::round_with(std::span<const double> noise, std::span<const double> slack) const {
  const FloatFormat format = evidence_.format;
  const Arrays row = row_;
#pragma omp simd
  for (std::size_t c = 0; c < noise.size(); ++c) {
    row.ups[c] = round_finite(row.centre[c] + noise[c] + slack[c], format) - row.centre[c];
    row.downs[c] = round_finite(row.centre[c] + noise[c] - slack[c], format) - row.centre[c];
  }
}

/// Rounding is monotonic, so with this noise and any use of the slack, a projection lies between `low` and `high`.
ATTNPARITY_VECTORISED ReplicaSums RowView::replica(std::span<const double> noise, std::span<const double> tilt_noise,
                                                   const RowMeasures& own) const {
  ReplicaSums sums;
  round_with(noise, row_.slack);
  double energy = 0;
  double total = 0;
  double unrounded_total = 0;
  const Arrays row = row_;
#pragma omp simd reduction(+ : energy, total, unrounded_total)
  for (std::size_t c = 0; c < noise.size(); ++c) {
    energy += square(noise[c] * row.energy_weights[c]);
    total += square(positive_part(std::max(row.ups[c], -row.downs[c]) - row.slack[c])) * row.total_weights[c];
    unrounded_total += square(noise[c]) * row.total_weights[c];
  }
  sums.energy = energy;
  sums.total_energy = total;
  sums.unrounded_total_energy = unrounded_total;
  sums.gain = along(row_.gain_weights, row_.ups, row_.downs, noise);
  if (!tilt_noise.empty()) round_with(tilt_noise, row_.tilt_slack);
  sums.tilt = along(row_.tilt_weights, row_.ups, row_.downs, tilt_noise.empty() ? noise : tilt_noise);
  sums.gain_energy = Projection{std::max(sums.gain.high, -sums.gain.low), own.gain.slack}.energy();
  sums.unrounded_gain_energy = square(sums.gain.unrounded);
  return sums;
}

std::vector<ReplicaSums> RowView::replicas(const RefinedRow& refined) const {
  const RowMeasures own = measure();
  std::vector<ReplicaSums> all;
  std::vector<double> noise(evidence_.dim());
  std::vector<double> tilt_noise(refined.approximation.size());
  for (const double renormalised : {0.0, 1.0}) {
    for (Index m = 0; m < RefinedRow::replicas; ++m) {
      for (Index channel = 0; channel < evidence_.dim(); ++channel) {
        noise[channel] =
            refined.noise[m * evidence_.dim() + channel] - renormalised * refined.mass[m] * row_.centre[channel];
      }
      for (std::size_t c = 0; c < tilt_noise.size(); ++c)
        tilt_noise[c] = noise[c] + approximation_share_ * refined.approximation_noise[m * tilt_noise.size() + c];
      all.push_back(replica(noise, tilt_noise, own));
    }
  }
  return all;
}

}  // namespace attnparity::inline judge

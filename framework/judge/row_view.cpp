#include "framework/judge/row_view.hpp"

#include <algorithm>

#include "framework/base/linalg/vectorised.hpp"
#include "framework/judge/limits.hpp"

namespace attnparity::inline judge {
namespace {

void normalise(std::vector<double>& weights, double variance) {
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

/// As round_to, but it saturates, and has no branch.
double round_finite(double x, const FloatFormat& format) {
  const double magnitude = std::min(std::abs(x), format.max_finite);
  const double shift = format.epsilon > fp64_format.epsilon ? ulp(magnitude, format) * 0x1p52 : 0;
  return std::copysign((magnitude + shift) - shift, x);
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
  for (auto* buffer : {&got_, &allowance_, &slack_, &sigma_, &tilt_, &shares_, &energy_weights_, &total_weights_,
                       &gain_weights_, &tilt_weights_, &ups_, &downs_}) {
    buffer->resize(evidence.dim());
  }
}

bool RowView::load(Index row) {
  const Expectation& expectation = evidence_.expectation;
  if (expectation.rows[row].visible_keys == 0) return false;
  read_row(evidence_.out, row, got_);
  centre_ = evidence_.centre(row);
  const Index first = row * evidence_.dim();
  std::copy_n(&expectation.allowance[first], evidence_.dim(), allowance_.begin());
  std::copy_n(&expectation.slack[first], evidence_.dim(), slack_.begin());
  tilt_slack_ = slack_;
  std::copy_n(&expectation.sigma[first], evidence_.dim(), sigma_.begin());
  if (!expectation.score_tilt.empty()) std::copy_n(&expectation.score_tilt[first], evidence_.dim(), tilt_.begin());
  return weigh(expectation.rows[row].gain_sigma);
}

ATTNPARITY_VECTORISED bool RowView::weigh(double gain_sigma) {
  const FloatFormat input = evidence_.input;
  const FloatFormat format = evidence_.format;
  const Index dim = evidence_.dim();
  double gain_variance = square(gain_sigma);
  double tilt_variance = 0;
  double not_finite = 0;
#pragma omp simd reduction(+ : gain_variance, tilt_variance, not_finite)
  for (Index c = 0; c < dim; ++c) {
    const double size = spread(centre_[c], sigma_[c], slack_[c], input);
    const double rounding_variance = square(ulp(centre_[c], format)) * (1.0 / 12);
    energy_weights_[c] = 1 / (sigma_[c] + slack_[c]);
    total_weights_[c] = 1 / std::sqrt(square(sigma_[c]) + square(slack_[c]) + rounding_variance);
    gain_weights_[c] = gain_weight(centre_[c], size);
    tilt_weights_[c] = gain_weight(tilt_[c], size);
    gain_variance += square(gain_weights_[c]) * rounding_variance;
    tilt_variance += square(tilt_weights_[c]) * (square(sigma_[c]) + rounding_variance);
    not_finite += (got_[c] - centre_[c]) * 0 + (allowance_[c] >= 0 ? 0 : 1);
  }
  normalise(gain_weights_, gain_variance);
  normalise(tilt_weights_, tilt_variance);
  return not_finite == 0;
}

void RowView::use(const RefinedRow& refined) {
  allowance_ = refined.allowance;
  slack_ = tilt_slack_ = refined.slack;
  if (refined.approximation.empty()) return;
  // The function is no further off than this row is. Its errors may have either sign whatever their size, so the test
  // may be given that size, and may weigh all rows alike.
  const Index dim = evidence_.dim();
  double shown = 0;
  double promised = 0;
  for (Index c = 0; c < dim; ++c) {
    tilt_slack_[c] -= refined.approximation[c];
    shown += square((got_[c] - centre_[c]) * total_weights_[c]);
    for (Index m = 0; m < RefinedRow::replicas; ++m)
      promised += square(refined.approximation_noise[m * dim + c] * total_weights_[c]) / RefinedRow::replicas;
  }
  approximation_share_ = shown < promised ? std::sqrt(shown / promised) : 1;
  normalise(tilt_weights_, std::max(1.0, std::min(shown, promised) / static_cast<double>(dim)));
}

double RowView::allowed(Index channel) const {
  return rounding_room(got_[channel], centre_[channel], evidence_.format) + allowance_[channel];
}

ATTNPARITY_VECTORISED RowMeasures RowView::measure() const {
  const FloatFormat format = evidence_.format;
  const Index dim = evidence_.dim();
  double energy = 0;
  double total_energy = 0;
  double gain = 0;
  double gain_slack = 0;
  double tilt = 0;
  double tilt_slack = 0;
#pragma omp simd reduction(+ : energy, total_energy, gain, gain_slack, tilt, tilt_slack)
  for (Index c = 0; c < dim; ++c) {
    const double error = got_[c] - centre_[c];
    // The least by which the kernel's fp32 result must have been off.
    const double excess = std::abs(error) - rounding_room(got_[c], centre_[c], format);
    shares_[c] = share_of(excess, allowance_[c]);
    energy += square(positive_part(excess - slack_[c]) * energy_weights_[c]);
    total_energy += square(positive_part(std::abs(error) - slack_[c]) * total_weights_[c]);
    gain += gain_weights_[c] * error;
    gain_slack += std::abs(gain_weights_[c]) * slack_[c];
    tilt += tilt_weights_[c] * error;
    tilt_slack += std::abs(tilt_weights_[c]) * tilt_slack_[c];
  }
  const auto worst = std::ranges::max_element(shares_);
  RowMeasures measures{.element = *worst,
                       .worst_channel = worst - shares_.begin(),
                       .largest_allowance = std::ranges::max(allowance_),
                       .energy = energy,
                       .total_energy = total_energy,
                       .gain = {gain, gain_slack},
                       .tilt = {tilt, tilt_slack}};
  auto above = static_cast<std::int32_t>(dim);
  for (int bin = 0; above > 0; ++bin) {
    const double edge = bin < 10 ? (bin + 1) / 10.0 : infinity;
    const auto still_above =
        static_cast<std::int32_t>(std::ranges::count_if(shares_, [&](double share) { return share > edge; }));
    measures.histogram[bin] = above - still_above;
    above = still_above;
  }
  return measures;
}

ATTNPARITY_VECTORISED void RowView::round_with(std::span<const double> noise, std::span<const double> slack) const {
  const FloatFormat format = evidence_.format;
  const double* centre = centre_.data();
  double* ups = ups_.data();
  double* downs = downs_.data();
#pragma omp simd
  for (std::size_t c = 0; c < noise.size(); ++c) {
    ups[c] = round_finite(centre[c] + noise[c] + slack[c], format) - centre[c];
    downs[c] = round_finite(centre[c] + noise[c] - slack[c], format) - centre[c];
  }
}

/// Rounding is monotonic, so with this noise and any use of the slack, a projection lies between `low` and `high`.
ATTNPARITY_VECTORISED ReplicaSums RowView::replica(std::span<const double> noise, std::span<const double> tilt_noise,
                                                   const RowMeasures& own) const {
  ReplicaSums sums;
  round_with(noise, slack_);
  sums.gain = along(gain_weights_, ups_, downs_, noise);
  double energy = 0;
  double total = 0;
  double unrounded_total = 0;
#pragma omp simd reduction(+ : energy, total, unrounded_total)
  for (std::size_t c = 0; c < noise.size(); ++c) {
    energy += square(noise[c] * energy_weights_[c]);
    total += square(positive_part(std::max(ups_[c], -downs_[c]) - slack_[c]) * total_weights_[c]);
    unrounded_total += square(noise[c] * total_weights_[c]);
  }
  sums.energy = energy;
  sums.total_energy = total;
  sums.unrounded_total_energy = unrounded_total;
  if (!tilt_noise.empty()) round_with(tilt_noise, tilt_slack_);
  sums.tilt = along(tilt_weights_, ups_, downs_, tilt_noise.empty() ? noise : tilt_noise);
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
            refined.noise[m * evidence_.dim() + channel] - renormalised * refined.mass[m] * centre_[channel];
      }
      for (std::size_t c = 0; c < tilt_noise.size(); ++c)
        tilt_noise[c] = noise[c] + approximation_share_ * refined.approximation_noise[m * tilt_noise.size() + c];
      all.push_back(replica(noise, tilt_noise, own));
    }
  }
  return all;
}

}  // namespace attnparity::inline judge

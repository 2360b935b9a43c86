#include "framework/judge/row_view.hpp"

#include <algorithm>

#include "framework/judge/limits.hpp"

namespace attnparity {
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

double square(double x) { return x * x; }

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
  for (auto* buffer :
       {&got_, &allowance_, &slack_, &energy_weights_, &total_weights_, &gain_weights_, &tilt_weights_}) {
    buffer->resize(evidence.dim());
  }
}

bool RowView::load(Index row) {
  const Expectation& expectation = evidence_.expectation;
  if (expectation.rows[row].visible_keys == 0) return false;
  read_row(evidence_.out, row, got_);
  centre_ = evidence_.centre(row);
  double gain_variance = square(expectation.rows[row].gain_sigma);
  double tilt_variance = 0;
  for (Index channel = 0, i = row * evidence_.dim(); channel < evidence_.dim(); ++channel, ++i) {
    if (!std::isfinite(got_[channel] - centre_[channel]) || std::isnan(expectation.allowance[i])) return false;
    allowance_[channel] = expectation.allowance[i];
    slack_[channel] = expectation.slack[i];
    const double sigma = expectation.sigma[i];
    const double size = spread(centre_[channel], sigma, slack_[channel], evidence_.input);
    const double rounding_variance = square(ulp(centre_[channel], evidence_.format)) / 12;
    energy_weights_[channel] = 1 / (sigma + slack_[channel]);
    total_weights_[channel] = 1 / std::sqrt(square(sigma) + square(slack_[channel]) + rounding_variance);
    gain_weights_[channel] = gain_weight(centre_[channel], size);
    tilt_weights_[channel] = expectation.score_tilt.empty() ? 0 : gain_weight(expectation.score_tilt[i], size);
    gain_variance += square(gain_weights_[channel]) * rounding_variance;
    tilt_variance += square(tilt_weights_[channel]) * (square(sigma) + rounding_variance);
  }
  normalise(gain_weights_, gain_variance);
  normalise(tilt_weights_, tilt_variance);
  return true;
}

void RowView::use(const RefinedRow& refined) {
  allowance_ = refined.allowance;
  slack_ = refined.slack;
}

double RowView::allowed(Index channel) const {
  return rounding_room(got_[channel], centre_[channel], evidence_.format) + allowance_[channel];
}

RowMeasures RowView::measure() const {
  RowMeasures measures;
  for (Index channel = 0; channel < evidence_.dim(); ++channel) {
    const double error = got_[channel] - centre_[channel];
    // The least by which the kernel's fp32 result must have been off.
    const double excess = std::abs(error) - rounding_room(got_[channel], centre_[channel], evidence_.format);
    const double share = share_of(excess, allowance_[channel]);
    ++measures.histogram[share > 1 ? 10 : std::min(9, static_cast<int>(share * 10))];
    if (share > measures.element) {
      measures.element = share;
      measures.worst_channel = channel;
    }
    measures.largest_allowance = std::max(measures.largest_allowance, allowance_[channel]);
    measures.energy += square(std::max(0.0, excess - slack_[channel]) * energy_weights_[channel]);
    measures.total_energy += square(std::max(0.0, std::abs(error) - slack_[channel]) * total_weights_[channel]);
    measures.gain.value += gain_weights_[channel] * error;
    measures.gain.slack += std::abs(gain_weights_[channel]) * slack_[channel];
    measures.tilt.value += tilt_weights_[channel] * error;
    measures.tilt.slack += std::abs(tilt_weights_[channel]) * slack_[channel];
  }
  return measures;
}

/// Rounding is monotonic, so with this noise and any use of the slack, a projection lies between `low` and `high`.
ReplicaSums RowView::replica(std::span<const double> noise, const RowMeasures& own) const {
  ReplicaSums sums;
  for (Index channel = 0; channel < evidence_.dim(); ++channel) {
    const double centre = centre_[channel];
    const auto error_with = [&](double push) {
      const double limit = evidence_.format.max_finite;
      return round_to(std::clamp(centre + noise[channel] + push, -limit, limit), evidence_.format) - centre;
    };
    const double up = error_with(slack_[channel]);
    const double down = error_with(-slack_[channel]);
    const auto along = [&](double weight) -> ReplicaSums::Along {
      return {std::max(weight * up, weight * down), std::min(weight * up, weight * down), weight * noise[channel]};
    };
    add(sums.gain, along(gain_weights_[channel]));
    add(sums.tilt, along(tilt_weights_[channel]));
    sums.energy += square(noise[channel] * energy_weights_[channel]);
    sums.total_energy += square(std::max(0.0, std::max(up, -down) - slack_[channel]) * total_weights_[channel]);
    sums.unrounded_total_energy += square(noise[channel] * total_weights_[channel]);
  }
  sums.gain_energy = Projection{std::max(sums.gain.high, -sums.gain.low), own.gain.slack}.energy();
  sums.unrounded_gain_energy = square(sums.gain.unrounded);
  return sums;
}

std::vector<ReplicaSums> RowView::replicas(const RefinedRow& refined) const {
  const RowMeasures own = measure();
  std::vector<ReplicaSums> all;
  std::vector<double> noise(evidence_.dim());
  for (const double renormalised : {0.0, 1.0}) {
    for (Index m = 0; m < RefinedRow::replicas; ++m) {
      for (Index channel = 0; channel < evidence_.dim(); ++channel) {
        noise[channel] =
            refined.noise[m * evidence_.dim() + channel] - renormalised * refined.mass[m] * centre_[channel];
      }
      all.push_back(replica(noise, own));
    }
  }
  return all;
}

}  // namespace attnparity

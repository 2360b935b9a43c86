#include "framework/judge/pool.hpp"

#include <algorithm>

namespace attnparity {
namespace {

/// A bias below a tenth of a row's noise raises its error by half a percent. It is no fault, however significant.
constexpr double least_effect = 0.1;

/// Rounding to nearest moves an output from where it would have rounded to by at most twice its error. That bounds
/// the rare steps of many equal outputs at once, which the rounded replicas may not have met.
constexpr double rounding_gain = 2;

struct Sample {
  double mean = 0;
  double variance = 0;
};

/// The statistics of `value` in each of the two families of replicas; none without replicas.
template <class Function>
std::vector<Sample> by_family(const std::vector<ReplicaSums>& replicas, Function value) {
  constexpr Index count = RefinedRow::replicas;
  std::vector<Sample> samples;
  for (Index first = 0; first < std::ssize(replicas); first += count) {
    Sample& sample = samples.emplace_back();
    for (Index m = first; m < first + count; ++m) sample.mean += value(replicas[m]) / count;
    for (Index m = first; m < first + count; ++m) {
      const double deviation = value(replicas[m]) - sample.mean;
      sample.variance += deviation * deviation / (count - 1);
    }
  }
  return samples;
}

}  // namespace

void Pool::add(const RowMeasures& row, Index channels) {
  rows_ += 1;
  elements_ += static_cast<double>(channels);
  energy_ += row.energy;
  gain_energy_ += row.gain.energy();
  gain_ = {gain_.value + row.gain.value, gain_.slack + row.gain.slack};
  tilt_ = {tilt_.value + row.tilt.value, tilt_.slack + row.tilt.slack};
}

void Pool::add_replicas(const std::vector<ReplicaSums>& row) {
  replicas_.resize(row.size());
  for (std::size_t m = 0; m < row.size(); ++m) replicas_[m] += row[m];
}

double Pool::along_limit(const Limits& limits, double slack, ReplicaSums::Along ReplicaSums::* direction) const {
  using Along = ReplicaSums::Along;
  double bias = slack;
  double variance = rows_;
  for (const auto end : {&Along::high, &Along::low, &Along::unrounded}) {
    const double gain_of_end = end == &Along::unrounded ? rounding_gain : 1;
    for (const Sample& sample :
         by_family(replicas_, [&](const ReplicaSums& sums) { return gain_of_end * (sums.*direction).*end; })) {
      bias = std::max(bias, std::abs(sample.mean));
      variance = std::max(variance, sample.variance);
    }
  }
  return bias + least_effect * rows_ + limits.z() * std::sqrt(variance);
}

/// A chi-squared law fitted to the replicas: parts of mean c give a variance of 2 c times the mean.
double Pool::sampled_energy_limit(const Limits& limits, double ReplicaSums::* field) const {
  double limit = 0;
  for (const Sample& sample : by_family(replicas_, [&](const ReplicaSums& sums) { return sums.*field; })) {
    if (sample.mean > 0) limit = std::max(limit, limits.energy(sample.mean, sample.variance / (2 * sample.mean)));
  }
  return limit;
}

Pool::Shares Pool::shares(const Limits& limits) const {
  const double sampled_gain_energy =
      sampled_energy_limit(limits, &ReplicaSums::gain_energy) +
      rounding_gain * rounding_gain * sampled_energy_limit(limits, &ReplicaSums::unrounded_gain_energy);
  Shares shares{};
  shares[energy] =
      share_of(energy_, std::max(limits.energy(elements_), sampled_energy_limit(limits, &ReplicaSums::energy)));
  shares[gain] = share_of(std::abs(gain_.value), along_limit(limits, gain_.slack, &ReplicaSums::gain));
  shares[gain_energy] = share_of(gain_energy_, std::max(limits.energy(rows_), sampled_gain_energy));
  shares[rounded_scores] = share_of(tilt_.value, along_limit(limits, tilt_.slack, &ReplicaSums::tilt));
  // As ratios of amplitudes, like the others.
  for (const Test test : {energy, gain_energy}) shares[test] = std::sqrt(shares[test]);
  return shares;
}

}  // namespace attnparity

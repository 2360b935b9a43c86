#include "framework/judge/pool.hpp"

#include <algorithm>

namespace attnparity::inline judge {
namespace {

/// A bias below a tenth of a row's noise raises its error by half a percent. It is no fault, however significant.
constexpr double least_effect = 0.1;

/// Where nothing is random, every replica is the correctly rounded result, and a limit is that result's own statistic,
/// summed in another order. The square of a row's sum of d terms of size 1 is off by under d^2 2^-50 in fp64, which is
/// this for 1,024 channels.
constexpr double own_rounding = 0x1p-30;

/// A variance or energy, from replicas with and without the output's rounding. Where rounding hides the noise from
/// them, many equal outputs may still step at once, too rarely for a replica to meet it. Such a step is at most twice
/// the noise, so the hidden part counts four times.
double with_rare_steps(double rounded, double unrounded) { return rounded + 4 * std::max(0.0, unrounded - rounded); }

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
  total_energy_ += row.total_energy;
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
  const auto largest = [&](double Along::* end) {
    Sample most;
    for (const Sample& sample : by_family(replicas_, [&](const ReplicaSums& sums) { return (sums.*direction).*end; })) {
      most = {std::max(most.mean, std::abs(sample.mean)), std::max(most.variance, sample.variance)};
    }
    return most;
  };
  const Sample high = largest(&Along::high);
  const Sample low = largest(&Along::low);
  const double variance = with_rare_steps(std::max(high.variance, low.variance), largest(&Along::unrounded).variance);
  return std::max({slack, high.mean, low.mean}) + least_effect * rows_ +
         limits.z() * std::sqrt(std::max(rows_, variance));
}

/// A chi-squared law fitted to the replicas: parts of mean c give a variance of 2 c times the mean.
double Pool::sampled_energy_limit(const Limits& limits, double ReplicaSums::* field) const {
  double limit = 0;
  for (const Sample& sample : by_family(replicas_, [&](const ReplicaSums& sums) { return sums.*field; })) {
    if (sample.mean > 0) limit = std::max(limit, limits.energy(sample.mean, sample.variance / (2 * sample.mean)));
  }
  return limit * (1 + own_rounding);
}

double Pool::energy_share(const Limits& limits) const {
  return std::sqrt(
      share_of(energy_, std::max(limits.energy(elements_), sampled_energy_limit(limits, &ReplicaSums::energy))));
}

Pool::Shares Pool::shares(const Limits& limits) const {
  const auto sampled = [&](double ReplicaSums::* field) { return sampled_energy_limit(limits, field); };
  const double sampled_gain_energy =
      with_rare_steps(sampled(&ReplicaSums::gain_energy), sampled(&ReplicaSums::unrounded_gain_energy));
  const double sampled_total =
      with_rare_steps(sampled(&ReplicaSums::total_energy), sampled(&ReplicaSums::unrounded_total_energy));
  // The same floor on the effect: an error a tenth larger than the most that rounding gives.
  const double total_limit =
      (1 + least_effect) * (1 + least_effect) * std::max(limits.energy(elements_), sampled_total);
  Shares shares{};
  shares[energy] = energy_share(limits);
  shares[total_energy] = share_of(total_energy_, total_limit);
  shares[gain] = share_of(std::abs(gain_.value), along_limit(limits, gain_.slack, &ReplicaSums::gain));
  shares[gain_energy] = share_of(gain_energy_, std::max(limits.energy(rows_), sampled_gain_energy));
  shares[rounded_scores] = share_of(tilt_.value, along_limit(limits, tilt_.slack, &ReplicaSums::tilt));
  // As ratios of amplitudes, like the others.
  for (const Test test : {total_energy, gain_energy}) shares[test] = std::sqrt(shares[test]);
  return shares;
}

}  // namespace attnparity::inline judge

#pragma once

#include <cmath>

#include "framework/base/core/index.hpp"

namespace attnparity::inline judge {

/// The tail bounds of one test that is applied `count` times, with its share of the false-alarm rate.
class Limits {
 public:
  /// Element, row energy, two energies, gain, gain energy, rounded scores and LSE; the 2 is for a test's two sides.
  static constexpr double tests = 8;

  /// Of a chance of exp(-nats).
  explicit Limits(double nats) : t_(nats) {}
  Limits(double alpha, Index count) : Limits(std::log(2 * tests * static_cast<double>(count) / alpha)) {}

  /// A sum of bounded errors exceeds z standard deviations with a chance below exp(-z^2 / 2).
  double z() const { return std::sqrt(2 * t_); }

  /// The limit of a sum of squares with this mean, whose independent parts have a mean of `part` each
  /// (Laurent and Massart, 2000).
  double energy(double mean, double part = 1) const { return mean + 2 * std::sqrt(t_ * part * mean) + 2 * t_ * part; }

 private:
  double t_;
};

/// statistic / limit, where 0 / 0 is 0 and NaN is infinite.
inline double share_of(double statistic, double limit) {
  const double share = statistic / limit;
  const double known = share >= 0 ? share : HUGE_VAL;
  return statistic <= 0 ? 0 : known;
}

}  // namespace attnparity::inline judge

#include "framework/judge/truncation.hpp"

#include "framework/judge/evidence.hpp"

namespace attnparity::inline judge {
namespace {

/// A least-squares fit of the errors to one direction. Both are in allowances, so all else has a deviation below 1 / z.
class DirectionFit {
 public:
  void add(double direction, double error) {
    along_ += direction * error;
    squares_ += direction * direction;
    fourths_ += std::pow(direction, 4);
  }

  /// The most that the direction's factor can be, z deviations up.
  double largest(double z) const {
    // Keys may come in another order, or in splits. A running sum is then a line to its end and a random bridge, and
    // the bridge's mean is 1 / sqrt(3) as large as the line's. So the fit itself scatters, the more the fewer elements
    // carry it.
    const double certain_share = 1 - z / std::sqrt(3 * squares_ * squares_ / fourths_);
    if (!(certain_share > 0)) return infinity;
    return std::max(0.0, along_ / squares_ + 1 / std::sqrt(squares_)) / certain_share;
  }

  bool empty() const { return squares_ == 0; }

 private:
  double along_ = 0;
  double squares_ = 0;
  double fourths_ = 0;
};

}  // namespace

TruncationShares truncation_shown(const Expectation& expectation, const Tensor& out, double z) {
  // By octave, as a kernel may split only its long rows; then with the keys in their order, and against it.
  std::array<std::array<DirectionFit, 2>, TruncationShares::octaves> fits{};
  const double* centre = expectation.centre.data<double>();
  std::vector<double> got(out.size(3));
  for (Index row = 0; row < std::ssize(expectation.rows); ++row) {
    const auto keys = static_cast<double>(expectation.rows[row].visible_keys);
    if (keys == 0) continue;
    read_row(out, row, got);
    auto& [forwards, backwards] = fits[TruncationShares::octave(keys)];
    for (Index i = row * std::ssize(got); const double value : got) {
      const double error = (value - centre[i]) / expectation.allowance[i];
      const double pull = -keys * fp32_roundoff / expectation.allowance[i];
      if (std::isfinite(error)) {
        forwards.add(pull * expectation.running_mean[i], error);
        backwards.add(pull * (centre[i] - expectation.running_mean[i]), error);
      }
      ++i;
    }
  }
  TruncationShares shares;
  for (int octave = 0; octave < TruncationShares::octaves; ++octave) {
    for (const DirectionFit& fit : fits[octave]) {
      // An ulp is from e to 2e of a sum, so one channel may lose twice as much as those that carry the fit.
      const double share = fit.empty() ? 0 : std::min(1.0, 2 * fit.largest(z) / worst_truncation);
      shares.by_octave[octave] = std::max(shares.by_octave[octave], share);
    }
  }
  return shares;
}

}  // namespace attnparity::inline judge

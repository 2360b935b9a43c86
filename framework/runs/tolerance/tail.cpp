#include "framework/runs/tolerance/tail.hpp"

#include <cmath>
#include <iterator>
#include <numbers>
#include <numeric>

#include "framework/base/core/index.hpp"

namespace attnparity::inline runs {
namespace {

constexpr double alpha = 1e-3;
/// A normal error exceeds this many standard deviations with a chance of alpha.
constexpr double z_alone = 3.29;
/// And this many with a chance of 1e-15, which no number of elements adds up to alpha.
constexpr double z_never = 8;

constexpr double ample_rows = 256;
constexpr Index tail_rows = 8;

/// The union bound. `atol` is at least every element's fixed part.
double chance_of_exceeding(double atol, const std::vector<ElementNeed>& elements) {
  double chance = 0;
  for (const ElementNeed& element : elements) {
    if (atol >= element.at(z_never)) continue;
    const double room = atol - element.fixed;
    const double past_cap = room > element.cap ? (room - element.cap) / element.uncapped_sigma : 0;
    const double z = std::max(room / std::max(element.sigma, element.uncapped_sigma), past_cap);
    chance += std::erfc(z / std::numbers::sqrt2);
  }
  return chance;
}

}  // namespace

double ElementNeed::alone() const { return at(z_alone); }

double atol_for_all(std::span<const ElementNeed> elements) {
  double low = 0;
  double high = 0;
  for (const ElementNeed& element : elements) {
    low = std::max(low, element.alone());
    high = std::max(high, element.at(z_never));
  }
  std::vector<ElementNeed> at_risk;
  std::ranges::copy_if(elements, std::back_inserter(at_risk), [&](const auto& e) { return e.at(z_never) > low; });
  if (chance_of_exceeding(low, at_risk) <= alpha) return low;
  constexpr int halvings = 10;  // Two digits are kept.
  for (int step = 0; step < halvings; ++step) {
    const double middle = std::midpoint(low, high);
    (chance_of_exceeding(middle, at_risk) <= alpha ? high : low) = middle;
  }
  return high;
}

double room_for_unseen_rows(std::vector<double> row_needs) {
  const auto rows = static_cast<double>(row_needs.size());
  if (rows < 2 || rows >= ample_rows) return 0;
  std::ranges::sort(row_needs, std::greater{});
  const Index tail = std::min(tail_rows, std::ssize(row_needs) - 1);
  const double mean_excess = std::reduce(row_needs.begin(), row_needs.begin() + tail) / tail - row_needs[tail];
  return mean_excess * std::log(ample_rows / rows);
}

}  // namespace attnparity::inline runs

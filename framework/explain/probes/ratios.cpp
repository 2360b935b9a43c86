#include "framework/explain/probes/ratios.hpp"

#include <algorithm>
#include <cmath>

namespace attnparity::inline explain {
namespace {

/// Whether the value is known to a quarter of itself.
bool is_legible(double value, const Reading& reading) { return std::abs(value) > 4 * reading.tolerance; }

/// Sums of products of x, the reference's logit, and y, the backend's error in it, each about its row's mean.
struct Moments {
  double xx = 0;
  double xy = 0;
  double yy = 0;
  double noise = 0;  ///< The most that rounding could give to yy.
  Index freedom = 0;

  void add_row(std::vector<Reading> row) {
    std::erase_if(row,
                  [](const Reading& key) { return !is_legible(key.got, key) || !(key.got > 0 && key.expected > 0); });
    if (row.empty()) return;
    const auto size = static_cast<double>(row.size());
    double mean_x = 0;
    double mean_y = 0;
    for (const Reading& key : row) {
      mean_x += std::log(key.expected) / size;
      mean_y += std::log(key.got / key.expected) / size;
    }
    for (const Reading& key : row) {
      const double x = std::log(key.expected) - mean_x;
      const double y = std::log(key.got / key.expected) - mean_y;
      xx += x * x;
      xy += x * y;
      yy += y * y;
      noise += std::pow(key.tolerance / key.got, 2);
    }
    freedom += std::ssize(row) - 1;
  }
};

}  // namespace

std::vector<RatioRun> equal_ratio_runs(std::span<const Reading> readings) {
  std::vector<RatioRun> runs;
  double low = 0;
  double high = 0;
  for (const Reading& reading : readings) {
    if (!is_legible(reading.got, reading) && !is_legible(reading.expected, reading)) continue;
    const double expected = reading.expected != 0 ? reading.expected : fp32_format.min_normal;
    const double ratio = reading.got / expected;
    const double room = reading.tolerance / std::abs(expected);
    if (runs.empty() || ratio - room > high || ratio + room < low) {
      runs.push_back({.first = reading.position});
      low = -infinity;
      high = infinity;
    }
    low = std::max(low, ratio - room);
    high = std::min(high, ratio + room);
    runs.back() = {runs.back().first, reading.position, runs.back().count + 1, (low + high) / 2};
  }
  return runs;
}

bool are_tiles(std::span<const RatioRun> runs) {
  constexpr Index smallest_tile = 8;
  if (runs.size() < 2) return true;
  // The mask, or the end of the keys, may cut the first and the last short.
  const auto is_long = [](const RatioRun& run) { return run.count >= smallest_tile; };
  return std::ranges::any_of(runs, is_long) && std::ranges::all_of(runs.subspan(1, runs.size() - 2), is_long);
}

std::optional<double> logit_factor(std::span<const std::vector<Reading>> rows) {
  Moments moments;
  for (const std::vector<Reading>& row : rows) moments.add_row(row);
  if (moments.freedom < 2 || !(moments.xx > 0)) return std::nullopt;
  const double slope = moments.xy / moments.xx;
  const double explained = slope * moments.xy;
  const double rest = moments.yy - explained;
  // It must stand 6 standard errors from 1, and be a good part of the error: P's rounding is not quite unbiased.
  const bool stands_out = explained > 36 * rest / static_cast<double>(moments.freedom - 1) && explained > rest / 4;
  return stands_out && rest <= moments.noise ? std::optional(1 + slope) : std::nullopt;
}

}  // namespace attnparity::inline explain

#include "reports/html/charts/scale.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace attnparity::html {
namespace {

constexpr double most_steps = 6;
constexpr double room_for_zero = 0.1;
/// Differences and quotients of coordinates stay finite between these.
constexpr double largest_coordinate = 1e300;
constexpr double least_span = 1e-290;
/// Labels have seven digits, which tell ticks apart down to this span, relative to the values.
constexpr double least_relative_span = 1e-5;

/// The least of 1, 2 or 5 times a power of ten that reaches `step`.
double round_step(double step) {
  const double power = std::pow(10, std::floor(std::log10(step)));
  for (const double multiple : {1, 2, 5}) {
    if (multiple * power >= step) return multiple * power;
  }
  return 10 * power;
}

std::string power_label(int digit, int exponent) {
  if (exponent < -3 || exponent > 3) return fmt::format("{}e{}", digit, exponent);
  return fmt::format("{:g}", digit * std::pow(10, exponent));
}

}  // namespace

Scale::Scale(const Axis& axis, std::vector<double> values, double from, double to)
    : logarithmic_(axis.spacing == Spacing::log), zero_(from), from_(from), to_(to) {
  values.insert(values.end(), axis.also_spans.begin(), axis.also_spans.end());
  std::erase_if(values, [](double value) { return !std::isfinite(value); });
  if (logarithmic_ && std::erase_if(values, [](double value) { return value <= 0; }) > 0) {
    ticks_.push_back({zero_, "0"});
    from_ = std::lerp(from, to, room_for_zero);
  }
  if (values.empty()) values.push_back(1);
  if (logarithmic_) {
    fit_logarithms(values);
  } else {
    fit_values(values, axis.spacing);
  }
}

double Scale::operator()(double value) const {
  if (!std::isfinite(value)) return value < 0 ? zero_ : to_;
  if (!logarithmic_) return position_of(value);
  return value > 0 ? position_of(std::log10(value)) : zero_;
}

void Scale::fit_logarithms(const std::vector<double>& values) {
  const auto [least, greatest] = std::ranges::minmax(values);
  const int first = static_cast<int>(std::floor(std::log10(least)));
  const double decades = std::max(std::ceil(std::log10(greatest)) - first, 1.0);
  const int step = static_cast<int>(std::ceil(decades / most_steps));
  low_ = first;
  high_ = first + step * std::ceil(decades / step);
  for (int exponent = first; exponent <= high_; exponent += step) {
    ticks_.push_back({position_of(exponent), power_label(1, exponent)});
    if (decades > 2 || exponent == high_) continue;
    for (const int digit : {2, 5}) {
      ticks_.push_back({position_of(exponent + std::log10(digit)), power_label(digit, exponent)});
    }
  }
}

void Scale::fit_values(const std::vector<double>& values, Spacing spacing) {
  const auto [least, greatest] = std::ranges::minmax(values);
  low_ = std::clamp(least, -largest_coordinate, largest_coordinate);
  high_ = std::clamp(greatest, -largest_coordinate, largest_coordinate);
  const double least_step = spacing == Spacing::whole ? 1 : 0;
  const double span = std::max({high_ - low_, least_relative_span * std::abs(low_), least_step});
  high_ = low_ + (span < least_span ? 1 : span);
  const double step = std::max(round_step((high_ - low_) / most_steps), least_step);
  if (spacing == Spacing::linear) {
    low_ = step * std::floor(low_ / step);
    high_ = step * std::ceil(high_ / step);
  }
  constexpr double slack = 1e-6;  // Of a step: keeps a tick that rounding puts just outside.
  for (auto i = static_cast<Index>(std::ceil(low_ / step - slack)); i <= high_ / step + slack; ++i) {
    ticks_.push_back({position_of(i * step), fmt::format("{:.7g}", i * step)});
  }
}

double Scale::position_of(double coordinate) const {
  return std::lerp(from_, to_, (std::clamp(coordinate, low_, high_) - low_) / (high_ - low_));
}

}  // namespace attnparity::html

#include "tools/bench/detection/rules.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "framework/base/numeric/rounding.hpp"

namespace attnparity::bench {
namespace {

using Values = std::span<const double>;

/// Infinite for NaN, so that no comparison loses it.
double distance(double x, double g) { return std::isnan(x) ? infinity : std::abs(x - g); }

template <class Term>
double sum(Values x, Values g, Term term) {
  double total = 0;
  for (std::size_t i = 0; i < x.size(); ++i) total += term(x[i], g[i]);
  return total;
}

double max_error(Values x, Values g) {
  double largest = 0;
  for (std::size_t i = 0; i < x.size(); ++i) largest = std::max(largest, distance(x[i], g[i]));
  return largest;
}

double mean_error(Values x, Values g) { return sum(x, g, distance) / static_cast<double>(x.size()); }

double squared_error(Values x, Values g) {
  return sum(x, g, [](double a, double b) { return distance(a, b) * distance(a, b); });
}

double energy(Values x) { return sum(x, x, std::multiplies()); }

bool all_close(Values x, Values g, double atol, double rtol) {
  return std::ranges::equal(x, g, [&](double a, double b) { return distance(a, b) <= atol + rtol * std::abs(b); });
}

/// That of torch.testing.assert_close.
double default_rtol(DType dtype) {
  if (dtype == DType::bf16) return 1.6e-2;
  return dtype == DType::fp16 ? 1e-3 : 1.3e-6;
}

bool flash_mla_passes(Values x, Values g) {
  const auto near = [](double a, double b) { return distance(a, b) <= std::max(8e-4, 2.01 / 128 * std::abs(b)); };
  // 1 - 2 sum(xg) / sum(x^2 + g^2), without its cancellation.
  return std::ranges::equal(x, g, near) && squared_error(x, g) <= 5e-6 * (energy(x) + energy(g));
}

}  // namespace

Yardstick::Yardstick(const Tensor& exact, const Tensor& eager, const Tensor& twin)
    : dtype_(twin.dtype()),
      channels_(exact.size(3)),
      exact_(exact.values()),
      rounded_(exact.to(dtype_).values()),
      eager_max_error_(max_error(eager.values(), rounded_)),
      eager_mean_error_(mean_error(eager.values(), exact_)),
      honest_row_errors_(row_errors(twin)) {
  // The twin is exact in some rows by luck. No kernel can be expected to beat the rounding of its output.
  for (Index row = 0; row < std::ssize(honest_row_errors_); ++row) {
    double variance = 0;
    for (const double g : Values(exact_).subspan(row * channels_, channels_)) {
      variance += std::pow(ulp(g, float_format(dtype_)), 2) / 12;
    }
    honest_row_errors_[row] = std::max(honest_row_errors_[row], std::sqrt(variance));
  }
}

std::vector<double> Yardstick::row_errors(const Tensor& out) const {
  const std::vector<double> x = out.values();
  std::vector<double> errors;
  for (Index first = 0; first < std::ssize(x); first += channels_) {
    errors.push_back(
        std::sqrt(squared_error(Values(x).subspan(first, channels_), Values(exact_).subspan(first, channels_))));
  }
  return errors;
}

double Yardstick::error_ratio(const Tensor& out) const {
  std::vector<double> ratios = row_errors(out);
  std::ranges::transform(ratios, honest_row_errors_, ratios.begin(), std::divides());
  return std::ranges::max(ratios);
}

std::map<std::string, bool> Yardstick::peers_pass(const Tensor& out) const {
  const std::vector<double> x = out.values();
  const bool finite = std::isfinite(max_error(x, exact_));
  std::map<std::string, bool> passes{
      {"assert_close", all_close(x, exact_, 1e-5, default_rtol(dtype_))},
      {"1e-2", all_close(x, exact_, 1e-2, 1e-2)},
      {"FA-2", finite && max_error(x, rounded_) <= 2 * eager_max_error_},
      {"Flex", finite && mean_error(x, exact_) <= 2.1 * eager_mean_error_},
      {"llama.cpp", finite && squared_error(x, exact_) <= 5e-4 * energy(x)},
  };
  if (dtype_ == DType::bf16) passes["FlashMLA"] = flash_mla_passes(x, exact_);
  return passes;
}

}  // namespace attnparity::bench

#include "framework/runs/gate/measurement.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <unordered_set>

#include "framework/base/core/words.hpp"
#include "framework/base/numeric/rounding.hpp"

namespace attnparity::inline runs {
namespace {

/// A normal variable lies this many deviations above its mean once in 3.5 million times.
constexpr double significance = 5;

// docs/reference/gate.md has the measurements behind these two.

/// Where the roundings of P and of the output dominate, order decides only the running maximum at which P is rounded.
constexpr double growth_of_roundings = 1.15;
/// The error of an fp32 sum grows with the length of its chain.
constexpr double growth_of_sums = 4;

/// A score carries about 10 fp32 roundings at its own size (docs/internals/method.md), and each is a relative error of
/// its weight.
bool score_errors_rival_roundings(DType dtype, Oracle& oracle) {
  return std::ranges::any_of(oracle.exact().lse->values(), [&](double lse) {
    return std::isfinite(lse) && 10 * fp32_format.epsilon * std::abs(lse) > float_format(dtype).epsilon / 2;
  });
}

std::string_view bytes_of(const Tensor& contiguous) {
  return {contiguous.data<const char>(), contiguous.numel() * size_bytes(contiguous.dtype())};
}

/// Equal rows, and equal elements of a row, have equal errors, and are one sample between them.
Index independent_elements(const Tensor& contiguous) {
  const std::string_view bytes = bytes_of(contiguous);
  const std::size_t element_bytes = size_bytes(contiguous.dtype());
  const std::size_t row_bytes = contiguous.shape().back() * element_bytes;
  std::unordered_set<std::string_view> rows;
  Index count = 0;
  for (std::size_t start = 0; start < bytes.size(); start += row_bytes) {
    if (!rows.insert(bytes.substr(start, row_bytes)).second) continue;
    std::vector<std::uint64_t> elements(contiguous.shape().back());
    for (std::size_t i = 0; i < elements.size(); ++i) {
      bytes.copy(reinterpret_cast<char*>(&elements[i]), element_bytes, start + i * element_bytes);
    }
    std::ranges::sort(elements);
    count += std::ranges::unique(elements).begin() - elements.begin();
  }
  return count;
}

}  // namespace

std::string stable_hash(std::string_view bytes) {
  std::uint64_t hash = 0xCBF29CE484222325;  // FNV-1a.
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001B3;
  return fmt::format("{:016x}", hash);
}

Measurement measure(const Result& result, const Tensor& tensor, const std::string& case_hash) {
  const Tensor contiguous = tensor.contiguous();
  const Stats& stats = result.stats;
  const Index samples = std::max<Index>(1, std::min(independent_elements(contiguous), stats.elements));
  // The variance of |error| is at most the mean of its square. A tensor that passed has about the reference's norm.
  double norm2 = 0;
  for (const double x : contiguous.values()) norm2 += std::isfinite(x) ? x * x : 0;
  const double mean_square = stats.rel_l2 * stats.rel_l2 * norm2 / std::max<Index>(1, stats.elements);
  const double bound = stats.max_abs * stats.mean_abs;  // Serves where the reference's norm is 0.
  const double standard_error = std::sqrt((mean_square > 0 && mean_square < bound ? mean_square : bound) / samples);
  // Four digits are more than the samples justify, and keep a baseline short.
  return {.case_name = result.case_name,
          .backend = result.backend,
          .tensor = result.tensor,
          .mean_abs = four_digits(stats.mean_abs),
          .standard_error = four_digits(standard_error),
          .hash = stable_hash(bytes_of(contiguous)),
          .case_hash = case_hash};
}

double reordering_growth(DType dtype, Oracle& oracle) {
  return is_16_bit_float(dtype) && !score_errors_rival_roundings(dtype, oracle) ? growth_of_roundings : growth_of_sums;
}

double allowed_error(const Measurement& before, const Measurement& now, double growth) {
  return growth * before.mean_abs + significance * std::hypot(growth * before.standard_error, now.standard_error);
}

}  // namespace attnparity::inline runs

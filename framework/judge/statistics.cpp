#include "framework/judge/statistics.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "framework/base/core/parallel.hpp"
#include "framework/base/linalg/vectorised.hpp"
#include "framework/judge/evidence.hpp"

namespace attnparity::inline judge {
namespace {

/// Counts errors in ULPs in 32 bins an octave, so that percentiles are right to 3% without keeping the errors.
class UlpCounts {
 public:
  static std::uint64_t bin_of(double ulps) {
    const double within = ulps > least ? ulps < last_edge ? ulps : last_edge : least;
    return (std::bit_cast<std::uint64_t>(within) - std::bit_cast<std::uint64_t>(least) + bin_width - 1) >> bin_shift;
  }
  void add(std::uint64_t bin) { ++counts_[bin]; }

  void merge(const UlpCounts& other) {
    for (Index bin = 0; bin < bins; ++bin) counts_[bin] += other.counts_[bin];
  }

  UlpDistribution distribution(Index total, double largest) const {
    UlpDistribution result;
    Index below = 0;
    for (Index bin = 0; bin < bins; below += counts_[bin++]) {
      const auto edge = std::bit_cast<double>(std::bit_cast<std::int64_t>(least) + bin * bin_width);
      const double value = bin == 0 ? 0 : bin == bins - 1 ? largest : std::min(edge, largest);
      if (2 * below < total) result.p50 = value;
      if (100 * below < 99 * total) result.p99 = value;
      if (1000 * below < 999 * total) result.p999 = value;
      const Index octave = ceil_div(bin, 32) + least_octave;
      result.histogram[std::clamp<Index>(octave + 1, 0, UlpDistribution::bins - 1)] += counts_[bin];
    }
    return result;
  }

 private:
  static constexpr int least_octave = -12;
  static constexpr double least = 1.0 / (1 << -least_octave);
  static constexpr int bin_shift = 47;
  static constexpr std::int64_t bin_width = std::int64_t{1} << bin_shift;  // In the bits of a double.
  static constexpr Index bins = 32 * 40;
  static constexpr auto last_edge = std::bit_cast<double>(std::bit_cast<std::int64_t>(least) + (bins - 1) * bin_width);

  std::array<Index, bins> counts_{};
};

ATTNPARITY_VECTORISED bool all_finite(std::span<const double> got, std::span<const double> exact) {
  Index count = 0;
  for (std::size_t i = 0; i < got.size(); ++i) count += std::abs(got[i] - exact[i]) < infinity ? 0 : 1;
  return count == 0;
}

/// Sums over some rows, in a form that adds up.
struct Totals {
  ErrorSurvey survey;
  double abs_error = 0;
  double error = 0;
  double error2 = 0;
  double exact2 = 0;
  Index correctly_rounded = 0;
  UlpCounts ulps;
  UlpCounts row_ulps;

  void count_non_finite(Index element) {
    if (survey.stats.non_finite++ == 0) survey.first_non_finite = element;
  }

  void add_empty_row(std::span<const double> got, Index first_element) {
    for (Index i = 0; i < std::ssize(got); ++i) {
      if (std::isfinite(got[i])) {
        survey.stats.empty_rows_max_abs = std::max(survey.stats.empty_rows_max_abs, std::abs(got[i]));
      } else {
        count_non_finite(first_element + i);
      }
    }
  }

  /// `got` and `exact` are overwritten.
  void add_row(std::vector<double>& got, std::vector<double>& exact, Index first_element, const FloatFormat& format,
               double typical) {
    std::size_t kept = all_finite(got, exact) ? got.size() : 0;
    for (std::size_t i = kept; i < got.size(); ++i) {
      if (std::isfinite(got[i] - exact[i])) {
        got[kept] = got[i];
        exact[kept++] = exact[i];
      } else if (std::isfinite(exact[i])) {
        count_non_finite(first_element + static_cast<Index>(i));
      } else {
        ++survey.undefined;
      }
    }
    add_finite(got.data(), exact.data(), static_cast<Index>(kept), format, typical);
  }

  /// Overwrites both rows, with the errors in ULPs.
  ATTNPARITY_VECTORISED void add_finite(double* got, double* exact, Index count, FloatFormat format, double typical) {
    double largest = 0;
    double max_abs = 0;
    double max_rel = 0;
    double max_ulp = 0;
    double sum_abs = 0;
    double sum = 0;
    double sum2 = 0;
    double sum_exact2 = 0;
    double within_half = 0;
#pragma omp simd reduction(max : largest, max_abs, max_rel, max_ulp) \
    reduction(+ : sum_abs, sum, sum2, sum_exact2, within_half)
    for (Index i = 0; i < count; ++i) {
      const double magnitude = std::abs(exact[i]);
      const double size = std::abs(got[i] - exact[i]);
      const double relative = size / (magnitude > 0 ? magnitude : infinity);
      const double own_ulps = size / ulp(exact[i], format);
      largest = magnitude > largest ? magnitude : largest;
      max_abs = size > max_abs ? size : max_abs;
      max_rel = relative > max_rel ? relative : max_rel;
      max_ulp = own_ulps > max_ulp ? own_ulps : max_ulp;
      sum_abs += size;
      sum += got[i] - exact[i];
      sum2 += size * size;
      sum_exact2 += magnitude * magnitude;
      within_half += own_ulps <= 0.5 ? 1 : 0;
      got[i] = size;
      exact[i] = own_ulps;
    }
    // A row that cancels to nothing, as dQ does where a query sees one key, has no scale of its own.
    const double per_row_ulp = 1 / ulp(largest > 0x1p-40 * typical ? largest : typical, format);
    constexpr Index block = 64;
    for (Index first = 0; first < count; first += block) {
      std::array<std::uint64_t, block> own_bins;  // NOLINT(*-member-init)
      std::array<std::uint64_t, block> row_bins;  // NOLINT(*-member-init)
      const Index size = std::min(block, count - first);
      for (Index i = 0; i < size; ++i) {
        own_bins[i] = UlpCounts::bin_of(exact[first + i]);
        row_bins[i] = UlpCounts::bin_of(got[first + i] * per_row_ulp);
      }
      for (Index i = 0; i < size; ++i) {
        ulps.add(own_bins[i]);
        row_ulps.add(row_bins[i]);
      }
    }
    Stats& stats = survey.stats;
    stats.elements += count;
    stats.max_abs = std::max(stats.max_abs, max_abs);
    stats.max_rel = std::max(stats.max_rel, max_rel);
    stats.max_ulp = std::max(stats.max_ulp, max_ulp);
    stats.max_row_ulp = std::max(stats.max_row_ulp, max_abs * per_row_ulp);
    abs_error += sum_abs;
    error += sum;
    error2 += sum2;
    exact2 += sum_exact2;
    correctly_rounded += static_cast<Index>(within_half);
  }

  void merge(const Totals& other) {
    if (survey.first_non_finite < 0) survey.first_non_finite = other.survey.first_non_finite;
    survey.undefined += other.survey.undefined;
    for (const auto count : {&Stats::elements, &Stats::non_finite, &Stats::empty_rows}) {
      survey.stats.*count += other.survey.stats.*count;
    }
    for (const auto most :
         {&Stats::empty_rows_max_abs, &Stats::max_abs, &Stats::max_rel, &Stats::max_ulp, &Stats::max_row_ulp}) {
      survey.stats.*most = std::max(survey.stats.*most, other.survey.stats.*most);
    }
    for (const auto sum : {&Totals::abs_error, &Totals::error, &Totals::error2, &Totals::exact2})
      this->*sum += other.*sum;
    correctly_rounded += other.correctly_rounded;
    ulps.merge(other.ulps);
    row_ulps.merge(other.row_ulps);
  }

  ErrorSurvey finish() const {
    ErrorSurvey result = survey;
    Stats& stats = result.stats;
    if (stats.elements == 0) return result;
    const auto count = static_cast<double>(stats.elements);
    stats.mean_abs = abs_error / count;
    stats.bias = error / count;
    stats.rel_l2 = error2 > 0 ? std::sqrt(error2 / exact2) : 0;
    stats.correctly_rounded_fraction = static_cast<double>(correctly_rounded) / count;
    stats.ulp = ulps.distribution(stats.elements, stats.max_ulp);
    stats.row_ulp = row_ulps.distribution(stats.elements, stats.max_row_ulp);
    return result;
  }
};

}  // namespace

ErrorSurvey survey_errors(const Tensor& got, const Tensor& exact, std::span<const RowExpectation> rows,
                          const FloatFormat& format, bool empty_rows_must_be_finite) {
  // The parts do not depend on the thread count, and so neither do the sums.
  const Index parts = std::clamp<Index>(got.numel() / 16384, 1, 64);
  const Index dim = got.size(3);
  std::vector<Totals> totals(parts);
  parallel_for(parts, [&](Index part) {
    std::vector<double> values(dim);
    std::vector<double> expected(dim);
    for (Index row = part * std::ssize(rows) / parts; row < (part + 1) * std::ssize(rows) / parts; ++row) {
      if (rows[row].left_out) continue;
      read_row(got, row, values);
      if (rows[row].visible_keys > 0) {
        std::copy_n(exact.data<double>() + row * dim, dim, expected.begin());
        totals[part].add_row(values, expected, row * dim, format, rows[row].largest_value);
        continue;
      }
      ++totals[part].survey.stats.empty_rows;
      if (empty_rows_must_be_finite) totals[part].add_empty_row(values, row * dim);
    }
  });
  for (Index part = 1; part < parts; ++part) totals[0].merge(totals[part]);
  return totals[0].finish();
}

}  // namespace attnparity::inline judge

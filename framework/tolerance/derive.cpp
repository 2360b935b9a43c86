#include "framework/tolerance/derive.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>

#include "framework/judge/judge.hpp"

namespace attnparity {
namespace {

/// Rows are refined this many at a time.
constexpr Index batch_rows = 16;
/// The rows of a smaller call are too few to show how their distribution ends; see room_for_unseen_rows.
constexpr double ample_rows = 4096;
constexpr Index tail_rows = 8;

/// An output that is saved in a wider type than the inputs' has still been rounded to theirs.
FloatFormat rounded_format(DType input, const Rounding& side) {
  return std::ranges::max({float_format(input), float_format(side.output)}, {}, &FloatFormat::epsilon);
}

bool rounds_weights(DType input, const Rounding& side) {
  return is_16_bit_float(input) && side.profile && side.profile->weights != Profile::Weights::fp32;
}

/// One side's budget of one row. The fp64 result has zeros.
struct RowBudget {
  std::span<const double> centre;
  std::vector<double> allowance;
  std::vector<double> slack;
};

/// One side's budgets, by row.
class SideBudgets {
 public:
  SideBudgets(Oracle& oracle, const Rounding& side) : oracle_(oracle), dim_(oracle.problem().shape().value_dim) {
    if (!side.profile) return;
    spec_ = budget_spec(oracle.problem(), *side.profile);
    expectation_ = &oracle.expectation(spec_);
  }

  const Expectation* expectation() const { return expectation_; }
  double z() const { return spec_.z; }

  RowBudget streamed(Index row) const {
    if (expectation_ == nullptr) return {row_of(oracle_.exact().out, row), zeros(), zeros()};
    const auto allowance = std::span(expectation_->allowance).subspan(row * dim_, dim_);
    const auto slack = std::span(expectation_->slack).subspan(row * dim_, dim_);
    return {row_of(expectation_->centre, row), {allowance.begin(), allowance.end()}, {slack.begin(), slack.end()}};
  }

  /// Empty for the fp64 result.
  std::vector<RefinedRow> refine(std::span<const Index> rows) const {
    return expectation_ != nullptr ? oracle_.refine(spec_, rows) : std::vector<RefinedRow>{};
  }

  std::span<const double> row_of(const Tensor& tensor, Index row) const {
    return {tensor.data<double>() + row * dim_, static_cast<std::size_t>(dim_)};
  }

 private:
  std::vector<double> zeros() const { return std::vector<double>(dim_); }

  Oracle& oracle_;
  Index dim_;
  BudgetSpec spec_;
  const Expectation* expectation_ = nullptr;
};

/// The largest error, among the replicas, of the part of the weights' rounding that does not scale with the output.
/// Where V lies off zero, rtol may cover every element of these inputs, but other inputs can cancel to 0.
double centred_noise(const RefinedRow& refined, std::span<const double> centre) {
  double largest = 0;
  for (Index m = 0; m < RefinedRow::replicas; ++m) {
    for (std::size_t i = 0; i < centre.size(); ++i) {
      largest = std::max(largest, std::abs(refined.noise[m * centre.size() + i] - refined.mass[m] * centre[i]));
    }
  }
  return largest;
}

/// How much more than the worst of these rows the worst of ample_rows would need, if the tail is exponential.
/// `needs` are in descending order.
double room_for_unseen_rows(const std::vector<double>& needs) {
  const Index tail = std::min(tail_rows, std::ssize(needs) - 1);
  if (tail == 0) return 0;
  const double tail_scale = std::reduce(needs.begin(), needs.begin() + tail) / tail - needs[tail];
  return tail_scale * std::max(0.0, std::log(ample_rows / static_cast<double>(needs.size())));
}

/// The atol that each row needs, for two sides and one rtol.
class RowNeeds {
 public:
  RowNeeds(Oracle& oracle, const Rounding& a, const Rounding& b, double rtol)
      : sides_{SideBudgets(oracle, a), SideBudgets(oracle, b)}, exact_(oracle.exact().out), rtol_(rtol) {
    const DType input = oracle.problem().dtype();
    for (const FloatFormat& format : {rounded_format(input, a), rounded_format(input, b)}) {
      roundoffs_ += format.unit_roundoff();
      subnormal_steps_ += format.unit_roundoff() * format.min_normal;
    }
    spare_rtol_ = rtol * (1 - rounded_format(input, b).unit_roundoff()) - roundoffs_;
  }

  std::optional<double> atol() {
    std::vector<Index> rows = rows_that_see_a_key();
    if (rows.empty()) return std::nullopt;
    // That a few rows are each ruled by one key, and so err in proportion to their output, says nothing of the next.
    if (std::ssize(rows) < batch_rows) spare_rtol_ = 0;
    needs_.resize(exact_.numel() / exact_.size(3));
    for (const Index row : rows) needs_[row] = need(row, {sides_[0].streamed(row), sides_[1].streamed(row)});
    if (std::ranges::count(needs_, infinity) > 0) return std::nullopt;
    refine_where_it_matters(rows);
    std::vector<double> descending(rows.size());
    std::ranges::transform(rows, descending.begin(), [&](Index row) { return needs_[row]; });
    std::ranges::sort(descending, std::greater{});
    if (descending.front() == infinity) return std::nullopt;
    return descending.front() + room_for_unseen_rows(descending) + subnormal_steps_;
  }

 private:
  std::vector<Index> rows_that_see_a_key() const {
    const Expectation& expectation = *sides_[sides_[0].expectation() != nullptr ? 0 : 1].expectation();
    std::vector<Index> rows;
    for (Index row = 0; row < std::ssize(expectation.rows); ++row) {
      if (expectation.rows[row].visible_keys > 0) rows.push_back(row);
    }
    return rows;
  }

  /// Replayed roundings part the centres. On other inputs that gap is one more random error, of this row's size.
  double replay_gap(const std::array<RowBudget, 2>& budgets) const {
    double largest = 0;
    double squares = 0;
    for (std::size_t i = 0; i < budgets[0].centre.size(); ++i) {
      const double gap = budgets[0].centre[i] - budgets[1].centre[i];
      largest = std::max(largest, std::abs(gap));
      squares += gap * gap;
    }
    const double z = std::max(sides_[0].z(), sides_[1].z());
    return std::max(z * std::sqrt(squares / static_cast<double>(budgets[0].centre.size())), largest);
  }

  /// If the unrounded results lie within d of each other and of o, then the rounded ones differ by at most
  /// d (1 + roundoffs) + roundoffs |o|, and |b| is at least (|o| - d)(1 - u). Infinite where there is no budget.
  double need(Index row, const std::array<RowBudget, 2>& budgets) const {
    const auto& [a, b] = budgets;
    const std::span<const double> exact = sides_[0].row_of(exact_, row);
    const double gap = replay_gap(budgets);
    double largest = 0;
    for (std::size_t i = 0; i < exact.size(); ++i) {
      // Two kernels' random errors are independent, or alike and then cancel. The rest can add up.
      const double random_a = a.allowance[i] - a.slack[i];
      const double random_b = b.allowance[i] - b.slack[i];
      const double d = std::sqrt(random_a * random_a + random_b * random_b) + a.slack[i] + b.slack[i] + gap;
      const double element = d * (1 + roundoffs_ + rtol_) - spare_rtol_ * std::abs(exact[i]);
      if (!std::isfinite(element)) return infinity;
      largest = std::max(largest, element);
    }
    return largest;
  }

  /// Raises the needs of `rows` to those of their full budgets, and returns the largest.
  double refine(std::span<const Index> rows) {
    const std::array refined{sides_[0].refine(rows), sides_[1].refine(rows)};
    double largest = 0;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      std::array budgets{sides_[0].streamed(rows[i]), sides_[1].streamed(rows[i])};
      double noise = 0;
      for (const int side : {0, 1}) {
        if (refined[side].empty()) continue;
        budgets[side].allowance = refined[side][i].allowance;
        budgets[side].slack = refined[side][i].slack;
        noise = std::hypot(noise, centred_noise(refined[side][i], budgets[side].centre));
      }
      needs_[rows[i]] = std::max({needs_[rows[i]], need(rows[i], budgets), noise});
      largest = std::max(largest, needs_[rows[i]]);
    }
    return largest;
  }

  /// Equal weights and underflow show only in a refined budget, and in many rows at once: so one batch is spread over
  /// the call, from its second row to its last. Then the neediest rows follow, for as long as they raise the result.
  void refine_where_it_matters(std::vector<Index> rows) {
    const Index count = std::ssize(rows);
    std::vector<Index> spread;
    for (Index i = 0; i < batch_rows && count > batch_rows; ++i) {
      spread.push_back(rows[1 + i * (count - 2) / (batch_rows - 1)]);
    }
    std::ranges::stable_sort(rows, std::greater{}, [&](Index row) { return needs_[row]; });
    double largest = std::max(needs_[rows.front()], spread.empty() ? 0 : refine(spread));
    for (Index begin = 0; begin < count; begin += batch_rows) {
      const double of_batch = refine(std::span(rows).subspan(begin, std::min(batch_rows, count - begin)));
      if (of_batch <= largest) return;
      largest = of_batch;
    }
  }

  std::array<SideBudgets, 2> sides_;  ///< Before exact_, which then comes free.
  const Tensor& exact_;
  double rtol_;
  double roundoffs_ = 0;        ///< Of the two outputs.
  double subnormal_steps_ = 0;  ///< What rounding the outputs costs near 0, where it is not relative.
  double spare_rtol_ = 0;       ///< What rounding the outputs leaves of rtol.
  std::vector<double> needs_;   ///< By row.
};

}  // namespace

// Rounding the weights moves the output by u sum p |v| at most, of which u |o| scales with the output. Left to atol,
// that part would let the largest element of a call set the tolerance of the smallest.
double derive_rtol(DType input, const Rounding& a, const Rounding& b) {
  double roundoffs = 0;
  for (const Rounding* side : {&a, &b}) {
    roundoffs += rounded_format(input, *side).unit_roundoff();
    if (rounds_weights(input, *side)) roundoffs += float_format(input).unit_roundoff();
  }
  return round_up_to_two_digits(roundoffs / (1 - rounded_format(input, b).unit_roundoff()));
}

std::optional<Closeness> derive_tolerance(Oracle& oracle, const Rounding& a, const Rounding& b) {
  const DType input = oracle.problem().dtype();
  if (input == DType::fp64) return std::nullopt;
  const double rtol = derive_rtol(input, a, b);
  // Two fp64 results are taken as a kernel that only rounds its output, against fp64.
  const Rounding kernel = a.profile || b.profile ? a : Rounding{named_profile("exact"), a.output};
  const std::optional<double> atol = RowNeeds(oracle, kernel, b, rtol).atol();
  if (!atol) return std::nullopt;
  return Closeness{round_up_to_two_digits(*atol), rtol};
}

double needed_atol(const Tensor& a, const Tensor& b, double rtol, const Tensor& exact_lse) {
  const std::vector<double> xs = a.values();
  const std::vector<double> ys = b.values();
  const double* lse = exact_lse.data<double>();
  const Index dim = a.size(3);
  double largest = 0;
  for (Index row = 0; row < std::ssize(xs) / dim; ++row) {
    for (Index i = row * dim; i < (row + 1) * dim && lse[row] != -infinity; ++i) {
      if (xs[i] == ys[i]) continue;
      const double excess = std::abs(xs[i] - ys[i]) - rtol * std::abs(ys[i]);
      if (std::isnan(excess)) return infinity;
      largest = std::max(largest, excess);
    }
  }
  return largest;
}

double round_up_to_two_digits(double value) {
  if (value <= 0 || !std::isfinite(value)) return value;
  const int exponent = static_cast<int>(std::floor(std::log10(value))) - 1;
  // Through text, so that the result is the very number that its two digits will be read as.
  for (int digits = static_cast<int>(value / std::pow(10.0, exponent));; ++digits) {
    const std::string text = fmt::format("{}e{}", digits, exponent);
    double rounded = infinity;
    std::from_chars(text.data(), text.data() + text.size(), rounded);
    if (rounded >= value) return rounded;
  }
}

}  // namespace attnparity

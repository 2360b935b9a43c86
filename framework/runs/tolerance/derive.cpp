#include "framework/runs/tolerance/derive.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "framework/base/core/words.hpp"
#include "framework/base/numeric/rounding.hpp"
#include "framework/runs/tolerance/side_budgets.hpp"
#include "framework/runs/tolerance/tail.hpp"

namespace attnparity::inline runs {
namespace {

/// Rows are refined this many at a time.
constexpr Index batch_rows = 16;
/// An output that is saved in a wider type than the inputs' has still been rounded to theirs.
FloatFormat rounded_format(DType input, const Rounding& side) {
  return std::ranges::max({float_format(input), float_format(side.output)}, {}, &FloatFormat::epsilon);
}

bool rounds_weights(DType input, const Rounding& side) {
  return is_16_bit_float(input) && side.profile && side.profile->rounds_weights();
}

/// The atol that each element needs, for two sides and one rtol.
class Needs {
 public:
  Needs(DType input, const Rounding& a, const Rounding& b, const SideBudgets& of_a, const SideBudgets& of_b,
        double rtol)
      : a_(of_a), b_(of_b), exact_(of_a.exact()), rtol_(rtol), elements_(exact_.numel()) {
    for (const FloatFormat& format : {rounded_format(input, a), rounded_format(input, b)}) {
      roundoffs_ += format.unit_roundoff();
      subnormal_steps_ += format.unit_roundoff() * format.min_normal;
    }
    spare_rtol_ = rtol * (1 - rounded_format(input, b).unit_roundoff()) - roundoffs_;
  }

  std::optional<double> atol() {
    const std::vector<Index> rows = rows_that_see_a_key();
    if (rows.empty()) return std::nullopt;
    // That a few rows are each ruled by one key, and so err in proportion to their output, says nothing of the next.
    if (std::ssize(rows) < few_rows) spare_rtol_ = 0;
    row_needs_.resize(exact_.numel() / exact_.size(3));
    for (const Index row : rows) set_row(row, a_.streamed(row), b_.streamed(row));
    if (finite_) refine_where_it_matters(rows);
    if (!finite_) return std::nullopt;
    std::vector<double> seen(rows.size());
    std::ranges::transform(rows, seen.begin(), [&](Index row) { return row_needs_[row]; });
    return std::max(atol_for_all(elements_), std::ranges::max(seen)) + room_for_unseen_rows(seen) + subnormal_steps_;
  }

 private:
  std::vector<Index> rows_that_see_a_key() const {
    const Expectation& expectation = *(a_.expectation() != nullptr ? a_ : b_).expectation();
    std::vector<Index> rows;
    for (Index row = 0; row < std::ssize(expectation.rows); ++row) {
      if (expectation.rows[row].visible_keys > 0) rows.push_back(row);
    }
    return rows;
  }

  /// Replayed roundings part the centres. On other inputs that gap is one more random error, of this row's size.
  double replay_gap(const RowBudget& a, const RowBudget& b) const {
    double largest = 0;
    double squares = 0;
    for (std::size_t i = 0; i < a.centre.size(); ++i) {
      const double gap = a.centre[i] - b.centre[i];
      largest = std::max(largest, std::abs(gap));
      squares += gap * gap;
    }
    return std::max(std::max(a_.z(), b_.z()) * std::sqrt(squares / static_cast<double>(a.centre.size())), largest);
  }

  /// If the unrounded results lie within d of each other and of o, then the rounded ones differ by at most
  /// d (1 + roundoffs) + roundoffs |o|, and |b| is at least (|o| - d)(1 - u). Two kernels' roundings of P are
  /// independent, or alike and then cancel; their slack can add up.
  void set_row(Index row, const RowBudget& a, const RowBudget& b) {
    const std::span<const double> exact = a_.exact_row(row);
    const double gap = replay_gap(a, b);
    const double growth = 1 + roundoffs_ + rtol_;
    const auto combined = [&](double x, double y) { return static_cast<float>(growth * std::sqrt(x * x + y * y)); };
    // rtol may cover every element of these inputs, as where V lies off zero, but on others an element can cancel to 0.
    const double at_zero = combined(a.noise_at_zero, b.noise_at_zero) + a.slack_at_zero + b.slack_at_zero;
    double largest = std::max(row_needs_[row], at_zero);
    for (std::size_t i = 0; i < exact.size(); ++i) {
      ElementNeed& element = elements_[row * exact.size() + i];
      element = {static_cast<float>(growth * (a.slack[i] + b.slack[i] + gap) - spare_rtol_ * std::abs(exact[i])),
                 combined(a.sigma[i], b.sigma[i]), combined(a.allowance[i] - a.slack[i], b.allowance[i] - b.slack[i]),
                 combined(a.small_sigma[i], b.small_sigma[i])};
      finite_ = finite_ && std::isfinite(element.fixed + element.cap);
      largest = std::max(largest, element.alone());
    }
    row_needs_[row] = largest;
  }

  /// Gives `rows` their full budgets, and returns the largest need among them.
  double refine(std::span<const Index> rows) {
    const std::vector<RowBudget> a = a_.refined(rows);
    const std::vector<RowBudget> b = b_.refined(rows);
    double largest = 0;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      set_row(rows[i], a[i], b[i]);
      largest = std::max(largest, row_needs_[rows[i]]);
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
    std::ranges::stable_sort(rows, std::greater{}, [&](Index row) { return row_needs_[row]; });
    double largest = spread.empty() ? 0 : refine(spread);
    largest = std::max(largest, row_needs_[rows.front()]);
    for (Index begin = 0; begin < count; begin += batch_rows) {
      const double of_batch = refine(std::span(rows).subspan(begin, std::min(batch_rows, count - begin)));
      if (of_batch <= largest) return;
      largest = of_batch;
    }
  }

  const SideBudgets& a_;
  const SideBudgets& b_;
  const Tensor& exact_;
  double rtol_;
  double roundoffs_ = 0;        ///< Of the two outputs.
  double subnormal_steps_ = 0;  ///< What rounding the outputs costs near 0, where it is not relative.
  double spare_rtol_ = 0;       ///< What rounding the outputs leaves of rtol.
  std::vector<ElementNeed> elements_;
  std::vector<double> row_needs_;  ///< What each row's neediest element would be given alone.
  bool finite_ = true;
};

/// Two fp64 results are taken as a kernel that only rounds its output, against fp64.
std::optional<Profile> profile_of_first(const Rounding& a, const Rounding& b) {
  return a.profile || b.profile ? a.profile : named_profile("exact");
}

std::optional<Closeness> from_budgets(DType input, const Rounding& a, const Rounding& b, const SideBudgets& of_a,
                                      const SideBudgets& of_b) {
  const double rtol = derive_rtol(input, a, b);
  const std::optional<double> atol = Needs(input, a, b, of_a, of_b, rtol).atol();
  if (!atol) return std::nullopt;
  return Closeness{round_up_to_two_digits(*atol), rtol};
}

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
  const SideBudgets of_a = output_budgets(oracle, profile_of_first(a, b));
  return from_budgets(input, a, b, of_a, output_budgets(oracle, b.profile));
}

std::array<std::optional<Closeness>, 3> derive_gradient_tolerances(Oracle& oracle, const Rounding& a,
                                                                   const Rounding& b) {
  const DType input = oracle.problem().dtype();
  std::array<std::optional<Closeness>, 3> tolerances;
  if (input == DType::fp64) return tolerances;
  const std::vector<SideBudgets> of_a = gradient_budgets(oracle, profile_of_first(a, b));
  const std::vector<SideBudgets> of_b = a == b && a.profile ? of_a : gradient_budgets(oracle, b.profile);
  for (std::size_t i = 0; i < tolerances.size(); ++i) tolerances[i] = from_budgets(input, a, b, of_a[i], of_b[i]);
  return tolerances;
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
    const double rounded = to_number<double>(fmt::format("{}e{}", digits, exponent)).value_or(infinity);
    if (rounded >= value) return rounded;
  }
}

}  // namespace attnparity::inline runs

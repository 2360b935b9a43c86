#include "framework/runs/stack/propagated.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "framework/base/core/words.hpp"
#include "framework/judge/judge.hpp"
#include "framework/judge/limits.hpp"

namespace attnparity::inline runs {
namespace {

/// The largest root mean square of a row of a - b.
double largest_row_error(const Tensor& a, const Tensor& b) {
  const std::vector<double> xs = a.values();
  const std::vector<double> ys = b.values();
  const Index dim = a.size(3);
  double largest = 0;
  for (Index first = 0; first < std::ssize(xs); first += dim) {
    double squares = 0;
    for (Index i = first; i < first + dim; ++i) squares += (xs[i] - ys[i]) * (xs[i] - ys[i]);
    if (std::isnan(squares)) return infinity;
    largest = std::max(largest, squares);
  }
  return std::sqrt(largest / static_cast<double>(dim));
}

}  // namespace

PropagatedTolerances::PropagatedTolerances(std::string case_name, ToleranceOptions options)
    : case_name_(std::move(case_name)), options_(std::move(options)) {}

// An inherited error is a sum over many channels of the layers before, so it is close to normal within a row. It gets
// the judge's z standard deviations of the row that errs most.
void PropagatedTolerances::add_layer(const std::vector<Operand>& sides, const Outputs& truth,
                                     const std::vector<Tensor>& noisy) {
  double against_truth = 0;
  double against_each_other = 0;
  for (std::size_t i = 0; i < noisy.size(); ++i) {
    against_truth = std::max(against_truth, largest_row_error(noisy[i], truth.out));
    if (i > 0) against_each_other = std::max(against_each_other, largest_row_error(noisy[i], noisy[i - 1]));
  }
  const double z = Limits(JudgeOptions{}.alpha, truth.out.numel()).z();
  const DType input = noisy.front().dtype();
  const auto is_left_out = [&](const Operand* side) {
    if (!side->rounding.profile || !rounds_more_than_noise(*side->rounding.profile)) return false;
    if (std::ranges::count(left_out_, side->name) == 0) left_out_.push_back(side->name);
    return true;
  };
  const Operand reference = reference_operand(truth.out, input);
  for (const auto& [a, b] : compared_operands(sides, reference, options_)) {
    if (is_left_out(a) || is_left_out(b)) continue;
    const double rtol = derive_rtol(input, a->rounding, b->rounding);
    tolerances_.push_back({.case_name = case_name_,
                           .a = a->name,
                           .b = b->name,
                           .layer = layers_,
                           .atol = z * (b == &reference ? against_truth : against_each_other),
                           .rtol = rtol,
                           .mode = Mode::propagated,
                           .needed_atol = needed_atol(*a, *b, rtol, *truth.lse)});
  }
  ++layers_;
}

// The band's top lies some factor above the noisy stacks, and so does the tolerance. It is never below the isolated
// one, which covers what the layer itself adds.
void PropagatedTolerances::finish(const std::vector<NoiseSample>& noise, const NoiseBand& band, Report& report) const {
  for (Tolerance tolerance : tolerances_) {
    const auto isolated = std::ranges::find_if(report.tolerances, [&](const Tolerance& t) {
      return t.case_name == case_name_ && t.a == tolerance.a && t.b == tolerance.b && t.layer == tolerance.layer &&
             t.tensor == tolerance.tensor;
    });
    if (isolated == report.tolerances.end()) continue;
    const std::vector<double>& errors = noise[tolerance.layer].noisy;
    const double typical = std::reduce(errors.begin(), errors.end()) / static_cast<double>(errors.size());
    if (typical > 0) tolerance.atol *= std::max(1.0, band.high[tolerance.layer] / typical);
    if (!std::isfinite(tolerance.atol)) continue;
    // At layer 0 two backends have inherited nothing that differs.
    const bool same_inputs = tolerance.layer == 0 && tolerance.b != reference_name;
    tolerance.atol = same_inputs ? isolated->atol : std::max(isolated->atol, round_up_to_two_digits(tolerance.atol));
    report.tolerances.push_back(std::move(tolerance));
  }
  if (left_out_.empty()) return;
  note_once(
      fmt::format("No propagated tolerance is given for {}: the noise band assumes less rounding.", listed(left_out_)),
      report);
}

}  // namespace attnparity::inline runs

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "framework/base/core/error.hpp"
#include "framework/base/core/words.hpp"
#include "framework/base/numeric/rounding.hpp"
#include "framework/judge/limits.hpp"
#include "framework/runs/compare/comparison.hpp"

// Whether two sides are the same function, and the limits for that.

namespace attnparity::inline runs {
namespace {

/// Halfway, in bits, from fp32's roundoff to fp64's: a difference this far below a limit is fp64's own rounding.
constexpr double fp64_share = 0x1p-15;

void require_same_outputs(const RunSide& a, const RunSide& b) {
  const std::vector<NamedOutput>& xs = a.function().outputs;
  const std::vector<NamedOutput>& ys = b.function().outputs;
  if (b.function().is_partial) return;
  if (xs.size() != ys.size()) {
    throw InputError(fmt::format("the runs must return the same tensors, but {} returns {} and {} returns {}", a.name,
                                 counted(std::ssize(xs), "tensor"), b.name, ys.size()));
  }
  for (std::size_t i = 0; i < xs.size(); ++i) {
    if (!is_real_valued(xs[i]) || xs[i].value.shape() == ys[i].value.shape()) continue;
    throw InputError(fmt::format("{} must have one shape in every run, got {} from {} and {} from {}", xs[i].name,
                                 format_dims(xs[i].value.shape()), a.name, format_dims(ys[i].value.shape()), b.name));
  }
}

Tensor sorted(const Tensor& tensor) {
  std::vector<double> values = tensor.values();
  std::ranges::sort(values, std::ranges::less{}, [](double x) { return std::isnan(x) ? infinity : x; });
  return Tensor::from_values(DType::fp64, {tensor.numel()}, values);
}

/// The limits of a call's parts, where `share` is that of its output.
CallDistances all_at(double share) { return {share, share, share, share, share}; }

/// Whether a call's output has the same values in another order, which the program undoes before its next call.
bool is_only_reordered(const Trace& a, const Trace& b, Index layer, double share) {
  const auto is_same = [&](const Tensor& x, const Tensor& y) {
    return distance(sorted(x), sorted(y)) <= share * magnitude(x);
  };
  if (layer + 1 == std::ssize(a.calls) || !is_same(a.calls[layer].out, b.calls[layer].out)) return false;
  return is_same(a.calls[layer + 1].problem.q(), b.calls[layer + 1].problem.q());
}

// What the real calls state is exact too, but for a mask that a choice makes. A promoted run may state something else:
// on another path, or where its own type cannot hold the positions.
std::optional<Difference> first_stated_difference(const RunSide& a, const RunSide& b) {
  if (!a.real || !b.real || !lines_up(*b.real, *a.real)) return std::nullopt;
  const double u = std::max(a.roundoff(), b.roundoff());
  for (const TracedCall& y : b.real->calls) {
    const TracedCall& x = a.real->calls[y.layer];
    // Where the promoted runs have that difference too, they have shown it to be harmless.
    const bool masks_differ =
        !a.has_choices && !b.has_choices && have_other_masks(x, y) && !(a.keeps_mask(y.layer) && b.keeps_mask(y.layer));
    if (masks_differ || state_other_scores(x.problem, y.problem, u))
      return name_difference(x, y, {a.name, b.name}, all_at(u));
  }
  return std::nullopt;
}

struct PairFigures {
  const Figures& size;
  const Figures& got;     ///< How far apart the two functions are.
  const Figures& tight;   ///< What rounding explains.
  const Figures& limits;  ///< That, and what the rounding of constants does.
};

void contrast_calls(const PairFigures& figures, Contrast& found) {
  const auto& [size, got, tight, limits] = figures;
  for (std::size_t i = 0; i < size.calls.size(); ++i) {
    found.figures.rel_l2.push_back(relative(got.calls[i], size.calls[i]));
    found.figures.limits.push_back(relative(limits.calls[i], size.calls[i]));
    found.is_blind &= std::isnan(got.calls[i]);
    found.needed_constants |= got.calls[i] > tight.calls[i];
  }
}

/// Returns whether there is a real-valued output, and all such agree to fp64's own rounding.
bool contrast_outputs(const std::vector<NamedOutput>& outputs, const PairFigures& figures, Contrast& found) {
  const auto& [size, got, tight, limits] = figures;
  double most_used = -1;
  std::optional<bool> outputs_are_equal;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const NamedOutput& output = outputs[i];
    if (std::isnan(got.outputs[i]) || limits.outputs[i] == infinity) continue;
    found.is_blind = false;
    found.needed_constants |= got.outputs[i] > tight.outputs[i];
    if (is_real_valued(output)) {
      outputs_are_equal = outputs_are_equal.value_or(true) && got.outputs[i] <= fp64_share * tight.outputs[i];
    }
    const double used = share_of(got.outputs[i], limits.outputs[i]);
    if (used <= most_used) continue;
    most_used = used;
    found.figures.output_rel_l2 = relative(got.outputs[i], size.outputs[i]);
    found.figures.output_limit = relative(limits.outputs[i], size.outputs[i]);
    if (used <= 1) continue;
    found.difference = {
        {.tensor = "output"},
        is_real_valued(output)
            ? fmt::format("They differ in {}, by {:.2g} (relative L2), where rounding would explain {:.2g}.",
                          output.name, found.figures.output_rel_l2, found.figures.output_limit)
            : fmt::format("They differ in {}.", output.name)};
  }
  return outputs_are_equal.value_or(false);
}

}  // namespace

// What a relative error of 1 would grow to, were the program linear. One returned number may err little by chance, so
// none is taken to grow less than a layer does.
Figures RunComparison::growth(const RunSide& side) const {
  const Figures& size = sizes(side.truth());
  Figures grown = size;
  raise_to(grown, scaled(errors(side.rounded ? *side.rounded : *side.real, side.truth()),
                         1 / (typical_rounding * side.roundoff())));
  double most = 1;
  for (std::size_t i = 0; i < size.calls.size(); ++i)
    most = std::max(most, finite_or_zero(grown.calls[i] / size.calls[i]));
  raise_to(grown, {.outputs = scaled(size, most).outputs});
  return grown;
}

// Each side may have typed a constant to fp32's precision. A tensor that cancels to 0 keeps the noise of the others.
Figures RunComparison::promoted_limits(const RunSide& a, const RunSide& b) const {
  Figures limits = growth(a);
  combine(limits, growth(b), [](double x, double y) { return std::min(x, y); });
  const double u =
      std::max(float_format(a.narrowest_promoted).unit_roundoff(), float_format(b.narrowest_promoted).unit_roundoff());
  limits = scaled(limits, 2 * u);
  const std::vector<NamedOutput>& outputs = a.truth().outputs;
  double largest = 0;
  for (std::size_t i = 0; i < outputs.size(); ++i)
    largest = std::max(largest, is_real_valued(outputs[i]) ? limits.outputs[i] : 0);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    limits.outputs[i] = is_real_valued(outputs[i]) ? std::max(limits.outputs[i], largest * fp64_share) : 0;
  }
  return limits;
}

Figures RunComparison::constants(const RunSide& a, const RunSide& b) const {
  Figures sum = scaled(sizes(a.truth()), 0);
  for (const RunSide* side : {&a, &b}) {
    Figures most = scaled(sizes(side->truth()), 0);
    for (const Trace& trace : side->perturbed) raise_to(most, errors(trace, side->function()));
    combine(sum, most, std::plus{});
  }
  for (std::size_t i = 0; i < sum.outputs.size(); ++i) {
    if (!is_real_valued(a.truth().outputs[i]) && sum.outputs[i] > 0) sum.outputs[i] = infinity;
  }
  return sum;
}

// The other side still rounds. It may err far more than the standard's own real run does, once that is scaled to its
// type.
Figures RunComparison::rounding_limits(const RunSide& standard, const RunSide& other) const {
  const Trace& truth = standard.truth();
  Figures unit = scaled(sizes(truth), typical_rounding * standard.roundoff());
  if (standard.rounded) raise_to(unit, errors(*standard.rounded, truth));
  for (const Trace& trace : standard.noisy) raise_to(unit, errors(trace, truth));
  if (standard.promoted && !other.promoted && !excess(standard, *standard.real).is_far())
    raise_to(unit, errors(*standard.real, truth));
  for (std::size_t i = 0; i < unit.outputs.size(); ++i) {
    if (!is_real_valued(truth.outputs[i])) unit.outputs[i] = infinity;
  }
  return scaled(unit, far_above * std::max(1.0, other.roundoff() / standard.roundoff()));
}

std::optional<Difference> RunComparison::first_call_difference(const RunSide& a, const RunSide& b,
                                                               const Figures& limits) const {
  if (!lines_up(b.function(), a.function())) return std::nullopt;
  const bool is_exact = a.promoted && b.promoted;
  std::optional<Difference> reordered;
  for (const TracedCall& call : b.function().calls) {
    const TracedCall& standard = a.function().calls[call.layer];
    CallDistances own = all_at(relative(limits.calls[call.layer], sizes(a.function()).calls[call.layer]));
    if (is_exact && errors(b.function(), a.function()).calls[call.layer] <= limits.calls[call.layer]) continue;
    if (is_exact && is_only_reordered(a.function(), b.function(), call.layer, own.out)) {
      if (!reordered) reordered = name_difference(standard, call, {a.name, b.name}, own);
      continue;
    }
    if (!is_exact && a.promoted && a.rounded && lines_up(*a.rounded, a.function())) {
      const CallDistances unit = measure_calls(standard, a.rounded->calls[call.layer]);
      for (const auto part : {&CallDistances::q, &CallDistances::k, &CallDistances::v, &CallDistances::scores}) {
        own.*part = far_above * std::max(1.0, b.roundoff() / a.roundoff()) *
                    std::max(unit.*part, typical_rounding * a.roundoff());
      }
    }
    if (!is_exact && state_other_scores(standard.problem, call.problem, std::max(a.roundoff(), b.roundoff())))
      own.scores = 0;
    if (is_exact || measure_calls(standard, call).exceeds(own))
      return name_difference(standard, call, {a.name, b.name}, own);
  }
  return reordered;
}

std::optional<double> RunComparison::far_apart(const RunSide& a, const RunSide& b) const {
  const RunSide& coarser = a.roundoff() > b.roundoff() ? a : b;
  const std::vector<double> limits = rounding_limits(coarser, coarser).outputs;
  const std::vector<double>& got = errors(b.truth(), a.truth()).outputs;
  for (std::size_t i = 0; i < std::min(got.size(), limits.size()); ++i) {
    if (got[i] > limits[i]) return relative(got[i], sizes(a.truth()).outputs[i]);
  }
  return std::nullopt;
}

Contrast RunComparison::contrast(const RunSide& a, const RunSide& b) const {
  if ((!a.promoted && b.promoted) || (a.real->is_partial && !b.real->is_partial)) return contrast(b, a);
  require_same_outputs(a, b);
  const bool is_exact = a.promoted && b.promoted;
  const Figures tight = is_exact ? promoted_limits(a, b) : rounding_limits(a, b);
  Figures limits = tight;
  combine(limits, constants(a, b), std::plus{});

  const PairFigures figures{sizes(a.function()), errors(b.function(), a.function()), tight, limits};
  Contrast found{.is_blind = true, .figures = {.a = a.name, .b = b.name}};
  contrast_calls(figures, found);
  found.has_only_integers = found.is_blind && std::ranges::none_of(a.function().outputs, is_real_valued);
  const bool outputs_are_equal = contrast_outputs(a.function().outputs, figures, found);
  if (!a.promoted && a.noisy.empty()) return {.is_blind = true, .figures = found.figures};
  if (const auto at_call = first_call_difference(a, b, limits)) {
    (is_exact && !found.difference && outputs_are_equal ? found.without_effect : found.difference) = at_call;
    found.needed_constants = false;
  } else if (is_exact && !found.difference) {
    found.difference = first_stated_difference(a, b);
  }
  if (found.needed_constants || a.matched || b.matched) found.coarse_constants = far_apart(a, b);
  return found;
}

bool RunComparison::departs(const RunSide& side, Index layer, const OracleFactory& make_oracle) const {
  if (!side.promoted || layer >= std::ssize(side.promoted->calls)) return false;
  const TracedCall& call = side.promoted->calls[layer];
  if (!call.asked) return false;
  const TracedCall expected(layer, call.name, *call.asked, make_oracle(*call.asked)->exact().out);
  return distance(call.out, expected.out) > promoted_limits(side, side).calls[layer];
}

}  // namespace attnparity::inline runs

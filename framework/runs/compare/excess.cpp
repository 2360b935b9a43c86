#include <algorithm>
#include <array>
#include <cmath>

#include "framework/base/numeric/rounding.hpp"
#include "framework/judge/limits.hpp"
#include "framework/record/layer_name.hpp"
#include "framework/runs/compare/comparison.hpp"

// How far a side's run lies above its noise band.

namespace attnparity::inline runs {

const RunSide& RunComparison::band_side(const RunSide& side) const {
  const auto rounding = [&](const RunSide& other) {
    const Figures& size = sizes(other.truth());
    const Figures& error = errors(*other.rounded, other.truth());
    double squares = 0;
    double whole = 0;
    for (std::size_t i = 0; i < size.outputs.size(); ++i) {
      if (!is_real_valued(other.truth().outputs[i])) continue;
      squares += error.outputs[i] * error.outputs[i];
      whole += size.outputs[i] * size.outputs[i];
    }
    return relative(squares, whole);
  };
  const RunSide* best = nullptr;
  for (const RunSide* other : sides()) {
    if (!side.promoted || !side.rounded) break;
    if (!other->promoted || !other->rounded || other->narrowest != side.narrowest || other->has_fp8 != side.has_fp8)
      continue;
    if (best != nullptr && !(rounding(*other) < rounding(*best))) continue;
    if (other == &side || !contrast(side, *other).difference) best = other;
  }
  return *(best != nullptr ? best : &side);
}

// An error below fp16's roundoff is never far: in fp32, the order of a long sum alone changes it many times over.
Figures RunComparison::band_top(const RunSide& side) const {
  const RunSide& band = band_side(side);
  Figures top =
      scaled(sizes(side.truth()), std::max(side.roundoff(), float_format(DType::fp16).unit_roundoff() / far_above));
  if (band.rounded) raise_to(top, errors(*band.rounded, band.truth()));
  for (const Trace& noisy : band.noisy) raise_to(top, errors(noisy, band.truth()));
  return top;
}

// A layer may be ruined and still weigh little in what this input returns. The rounded run shows that apart from the
// rounding of the kernel, which its profile allows.
std::optional<Excess> RunComparison::far_layer(const RunSide& side) const {
  const Trace& other = band_side(side).truth();
  if (!side.promoted || !side.rounded || !lines_up(side.truth(), other)) return std::nullopt;
  const std::vector<double> top = band_top(side).calls;
  for (const TracedCall& call : side.truth().calls) {
    if (errors(other, side.truth()).calls[call.layer] > top[call.layer]) continue;  // Another call.
    const double size = sizes(side.truth()).calls[call.layer];
    const double error = errors(*side.rounded, side.truth()).calls[call.layer];
    if (error > far_above * top[call.layer] &&
        errors(*side.real, side.truth()).calls[call.layer] > far_above * top[call.layer])
      return Excess{layer_name(call.layer, call.name), relative(error, size), relative(top[call.layer], size)};
  }
  return std::nullopt;
}

// Gradients are taken together: one of them may cancel, and keep only the error that a kernel is allowed.
Excess RunComparison::excess(const RunSide& side, const Trace& trace, const Figures& got) const {
  const Figures& size = sizes(side.truth());
  const Figures top = band_top(side);
  Excess worst;
  std::array<double, 3> all{};
  for (std::size_t i = 0; i < size.outputs.size(); ++i) {
    const NamedOutput& output = side.truth().outputs[i];
    if (!is_real_valued(output) || i >= got.outputs.size() || std::isnan(got.outputs[i])) continue;
    if (got.outputs[i] == infinity) {  // Or it has another shape, as after another token.
      const Tensor& own = std::ranges::find(trace.outputs, output.name, &NamedOutput::name)->value;
      return {output.name, infinity, 1, own.shape() != output.value.shape()};
    }
    all = {std::hypot(all[0], got.outputs[i]), std::hypot(all[1], top.outputs[i]), std::hypot(all[2], size.outputs[i])};
    if (share_of(got.outputs[i], top.outputs[i]) < share_of(worst.rel_l2, worst.band)) continue;
    worst = {output.name, relative(got.outputs[i], size.outputs[i]), relative(top.outputs[i], size.outputs[i]), true,
             output.value.numel()};
  }
  return side.has_backward ? Excess{"what it returns", relative(all[0], all[2]), relative(all[1], all[2])} : worst;
}

bool RunComparison::needs_rounding(const RunSide& side, const RunSide& other) const {
  const auto from_other = [&](const Trace& trace) { return excess(other, trace, errors(trace, other.truth())); };
  const Excess promoted = from_other(side.truth());
  const Excess real = from_other(side.real.value());
  return promoted.is_far() && !real.is_far() &&
         share_of(promoted.rel_l2, promoted.band) > far_above * share_of(real.rel_l2, real.band);
}

}  // namespace attnparity::inline runs

#include "framework/runs/compare/comparison.hpp"

#include <algorithm>
#include <ranges>

#include "framework/base/numeric/rounding.hpp"

namespace attnparity::inline runs {
namespace {

Dims squeezed(Dims shape) {
  std::erase(shape, 1);
  return shape;
}

}  // namespace

double RunSide::roundoff() const {
  return std::max(float_format(narrowest).unit_roundoff(), fp32_format.unit_roundoff());
}

bool RunSide::keeps_mask(Index layer) const {
  return promoted && lines_up(*real, *promoted) && !have_other_masks(real->calls[layer], promoted->calls[layer]);
}

Trace RunComparison::paired(Trace trace) {
  if (!outputs_) outputs_ = trace.outputs;
  if (trace.outputs.size() != outputs_->size()) return trace;
  // A place in a tuple is a name only where the nesting is the same.
  const bool is_alike =
      std::ranges::is_permutation(trace.outputs, *outputs_, {}, &NamedOutput::name, &NamedOutput::name);
  const auto is_in = [&](const std::vector<NamedOutput>& all, const std::string& name) {
    return (is_alike || name.find('[') == std::string::npos) && std::ranges::count(all, name, &NamedOutput::name) > 0;
  };
  auto rest = trace.outputs | std::views::filter([&](const NamedOutput& own) { return !is_in(*outputs_, own.name); });
  auto next = rest.begin();
  std::vector<NamedOutput> outputs;
  for (const auto& [name, value] : *outputs_) {
    const Tensor& own = is_in(trace.outputs, name) ? std::ranges::find(trace.outputs, name, &NamedOutput::name)->value
                                                   : (next++)->value;
    outputs.push_back({name, squeezed(own.shape()) == squeezed(value.shape()) ? own.reshaped(value.shape()) : own});
  }
  trace.outputs = std::move(outputs);
  return trace;
}

std::vector<const RunSide*> RunComparison::sides() const {
  std::vector<const RunSide*> ran;
  for (const RunSide& side : sides_) {
    if (side.real) ran.push_back(&side);
  }
  return ran;
}

const Figures& RunComparison::errors(const Trace& trace, const Trace& standard) const {
  const std::pair key(&trace, &standard);
  return measured_.contains(key) ? measured_.at(key) : measured_[key] = distances(trace, standard);
}

const Figures& RunComparison::sizes(const Trace& trace) const {
  const std::pair<const Trace*, const Trace*> key(&trace, nullptr);
  return measured_.contains(key) ? measured_.at(key) : measured_[key] = magnitudes(trace);
}

}  // namespace attnparity::inline runs

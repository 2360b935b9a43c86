#include "reports/layer_summary.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "framework/base/core/words.hpp"
#include "reports/summary.hpp"

namespace attnparity {
namespace {

std::string figure(const std::vector<double>& by_layer, Index layer) {
  return layer < std::ssize(by_layer) && !std::isnan(by_layer[layer]) ? fmt::format("{:.1e}", by_layer[layer]) : "-";
}

std::set<Index> chosen_layers(Index count, Index most, const RunsRecord& runs) {
  const std::vector<Index> spaced = evenly_spaced(count, most);
  std::set<Index> layers(spaced.begin(), spaced.end());
  if (runs.first_difference && runs.first_difference->layer.value_or(count) < count)
    layers.insert(*runs.first_difference->layer);
  return layers;
}

std::string mismatch(const Report& report, const PromotedPair& sides, Index layer) {
  const auto found = std::ranges::find_if(report.pairs, [&](const Pair& pair) {
    return pair.mode == Mode::propagated && pair.layer == layer &&
           std::minmax(pair.a, pair.b) == std::minmax(sides.a, sides.b);
  });
  return found == report.pairs.end() ? "-" : percentage(found->mismatch.mismatch_fraction);
}

}  // namespace

LayerSummary summarise_layers(const Report& report, Index most_rows) {
  if (!report.model || !report.model->runs || report.model->runs->promoted.empty() || report.amplifications.empty())
    return {};
  const std::vector<std::string>& modules = report.model->layers;
  const Amplification& growth = report.amplifications.front();
  const PromotedPair& pair = *std::ranges::max_element(report.model->runs->promoted, {}, &PromotedPair::output_rel_l2);
  const auto errors_of = [&](const std::string& name) {
    const auto curve = std::ranges::find(growth.curves, name, &Curve::backend);
    return curve == growth.curves.end() ? std::vector<double>() : curve->rel_l2;
  };
  const std::vector<double> a = errors_of(pair.a);
  const std::vector<double> b = errors_of(pair.b);
  LayerSummary summary{fmt::format("By layer{}; errors are rel L2",
                                   pair.a == "a" ? "" : fmt::format(", with a = {} and b = {}", pair.a, pair.b)),
                       {"layer", "module", "mismatch", "a's error", "b's error", "band", "a - b, promoted", "limit"},
                       {}};
  for (const Index layer : chosen_layers(std::ssize(modules), most_rows, *report.model->runs)) {
    summary.rows.push_back({std::to_string(layer), modules[layer], mismatch(report, pair, layer), figure(a, layer),
                            figure(b, layer), figure(growth.band_high, layer), figure(pair.rel_l2, layer),
                            figure(pair.limits, layer)});
  }
  return summary;
}

}  // namespace attnparity

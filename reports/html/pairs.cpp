#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <tuple>

#include "framework/base/core/words.hpp"
#include "framework/record/names.hpp"
#include "reports/html/charts.hpp"
#include "reports/html/layout.hpp"
#include "reports/html/sections.hpp"
#include "reports/summary.hpp"
#include "reports/text.hpp"

namespace attnparity::html {
namespace {

constexpr Index most_couples = 10;
constexpr Index most_paired_layers = 128;

std::vector<Group<Pair>> by_mode(const Group<Pair>& pairs) {
  auto modes = group_by(pairs, &Pair::mode);
  if (modes.front().front()->mode != Mode::isolated) std::ranges::reverse(modes);
  return modes;
}

Markup layer_charts(const Group<Pair>& pairs) {
  const Axis layers{"layer", Spacing::whole};
  LineChart shares{"Mismatched elements", layers, {"% of elements", Spacing::linear, {0}}};
  LineChart largest{"Largest difference", layers, {"max abs (log scale)", Spacing::log}};
  for (const Group<Pair>& mode : by_mode(pairs)) {
    for (LineChart* chart : {&shares, &largest}) chart->lines.push_back({mode_name(mode.front()->mode)});
    for (const Pair* pair : mode) {
      const auto layer = static_cast<double>(pair->layer);
      shares.lines.back().points.push_back({layer, 100 * pair->mismatch.mismatch_fraction});
      largest.lines.back().points.push_back({layer, pair->mismatch.max_abs});
    }
  }
  return side_by_side(draw(shares) + draw(largest));
}

void append_cells(std::vector<Markup>& row, const Group<Pair>& layer, Mode mode) {
  const auto pair = std::ranges::find(layer, mode, &Pair::mode);
  if (pair == layer.end()) {
    row.insert(row.end(), 4, "-");
    return;
  }
  const Mismatch& mismatch = (*pair)->mismatch;
  row.insert(row.end(), {percentage(mismatch.mismatch_fraction), short_number(mismatch.max_abs),
                         short_number(mismatch.max_rel), mismatch.bit_identical ? "yes" : "no"});
}

Markup couple_in_detail(const Group<Pair>& pairs, Fold fold) {
  const auto modes = by_mode(pairs);
  const auto layers = group_by(pairs, &Pair::layer);
  Table table{.titles = {"layer"}, .groups = {{"", 1}}};
  for (const Group<Pair>& mode : modes) {
    table.groups.push_back({mode_name(mode.front()->mode), 4});
    table.titles.insert(table.titles.end(), {"mismatch", "max abs", "max rel", "same bits"});
  }
  for (const Group<Pair>& layer : layers | std::views::take(most_paired_layers)) {
    auto& row = table.rows.emplace_back(1, std::to_string(layer.front()->layer));
    for (const Group<Pair>& mode : modes) append_cells(row, layer, mode.front()->mode);
  }
  const Pair& first = *pairs.front();
  const Closeness& closeness = first.mismatch.closeness;
  const std::string setting = fmt::format(" {}; a mismatch is |a − b| > {:g} + {:g} |b|", short_name(first.case_name),
                                          closeness.atol, closeness.rtol);
  const Markup figures = draw(table) + omitted(std::ssize(layers) - most_paired_layers, "layer");
  return folded(short_name(first.a) + " vs " + short_name(first.b) + styled("span", "faint", setting),
                layers.size() > 1 ? layer_charts(pairs) + folded("Figures by layer", figures, Fold::closed) : figures,
                fold);
}

}  // namespace

Markup pairs_section(const Report& report) {
  const auto couples = group_by(all_of(report.pairs), [](const Pair& pair) {
    // A share of mismatches means nothing without its tolerances. As text, NaN too has a place in the order.
    const Closeness& closeness = pair.mismatch.closeness;
    return std::tuple(pair.case_name, pair.a, pair.b, fmt::format("{} {}", closeness.atol, closeness.rtol));
  });
  Markup details;
  for (const Group<Pair>& couple : couples | std::views::take(most_couples)) {
    details += couple_in_detail(couple, details.empty() ? Fold::open : Fold::closed);
  }
  return section("Backend against backend",
                 "What torch.testing.assert_close would see. Correct kernels mismatch too, so this decides nothing.",
                 details + omitted(std::ssize(couples) - most_couples, "comparison"));
}

}  // namespace attnparity::html

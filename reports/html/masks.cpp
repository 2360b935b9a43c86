#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "framework/base/core/words.hpp"
#include "reports/html/charts.hpp"
#include "reports/html/layout.hpp"
#include "reports/html/sections.hpp"
#include "reports/summary.hpp"

namespace attnparity::html {
namespace {

constexpr Index most_masks = 2;
constexpr Index most_mask_comparisons = 8;
constexpr Index most_places = 8;

static_assert(MaskGrid::most_cells <= HeatMap::most_cells);

Cell visible_cell(char letter) {
  if (letter == MaskGrid::none) return {Shade::none, "hidden"};
  if (letter == MaskGrid::all) return {Shade::full, "visible"};
  const int tenths = std::clamp(letter - '0', 0, 9);
  return {tenths < 5 ? Shade::light : Shade::medium, fmt::format("{} to {}% visible", 10 * tenths, 10 * tenths + 10)};
}

Cell block_cell(char letter) {
  if (letter == MaskGrid::none) return {Shade::none, "empty"};
  return letter == MaskGrid::all ? Cell{Shade::full, "full"} : Cell{Shade::light, "partial or mixed"};
}

HeatMap map_of(const std::string& title, const MaskPicture& picture, const MaskGrid& grid, Cell (*cell_of)(char)) {
  HeatMap map{title, {"key", grid.keys_per_cell, picture.kv_len}, {"query", grid.queries_per_cell, picture.q_len}};
  for (const std::string& letters : grid.rows | std::views::take(MaskGrid::most_cells)) {
    auto& row = map.rows.emplace_back();
    for (const char letter : letters | std::views::take(MaskGrid::most_cells)) row.push_back(cell_of(letter));
  }
  return map;
}

void mark_disagreements(const MaskGrid& grid, HeatMap& map) {
  for (std::size_t i = 0; i < std::min(grid.rows.size(), map.rows.size()); ++i) {
    for (std::size_t j = 0; j < std::min(grid.rows[i].size(), map.rows[i].size()); ++j) {
      if (grid.rows[i][j] != MaskGrid::none) map.rows[i][j] = {Shade::alarm, "disagree"};
    }
  }
}

Markup pictures(const MaskAudit& audit) {
  const MaskPicture& picture = audit.picture;
  HeatMap visible = map_of("Which keys each query sees", picture, picture.visible, visible_cell);
  visible.key = {
      {Shade::none, "hidden"}, {Shade::light, "under half"}, {Shade::medium, "half or more"}, {Shade::full, "visible"}};
  for (const MaskComparison& comparison : audit.comparisons) mark_disagreements(comparison.disagreements, visible);
  if (!audit.agrees()) visible.key.push_back({Shade::alarm, "forms disagree"});
  HeatMap blocks = map_of(fmt::format("Its blocks of {0} × {0}", mask_tile), picture, picture.blocks, block_cell);
  blocks.key = {block_cell(MaskGrid::none), block_cell('5'), block_cell(MaskGrid::all)};
  const char* which = "The pictures are of the first head and batch entry; a disagreement in any of them is marked.";
  return side_by_side(draw(visible) + draw(blocks)) + remark(picture.variants > 1 ? which : "");
}

Markup comparison_line(const MaskComparison& comparison) {
  const std::string forms = fmt::format("The {} and the {} ", comparison.a, comparison.b);
  if (comparison.only_in_a == 0 && comparison.only_in_b == 0) {
    return paragraph(styled("b", "good", "✓ ") + forms + "agree on " + counted(comparison.pairs, "pair") + ".");
  }
  std::string places;
  for (const auto& place : comparison.first_disagreements | std::views::take(most_places)) {
    places +=
        fmt::format("{} ({})", places.empty() ? "The first, as (b, h, q_idx, kv_idx):" : ",", fmt::join(place, ", "));
  }
  return paragraph(alarming(forms + "disagree.") +
                   fmt::format(" Of {}, {} visible only in the first and {} only in the second. {}",
                               counted(comparison.pairs, "pair"), with_commas(comparison.only_in_a),
                               with_commas(comparison.only_in_b), places));
}

Markup mask_in_detail(const CaseAudit& mask) {
  const MaskAudit& audit = mask.audit;
  Markup text = element("h3", mask.case_name) + line_to_copy(audit.description);
  for (const auto& comparison : audit.comparisons | std::views::take(most_mask_comparisons))
    text += comparison_line(comparison);
  return text + omitted(std::ssize(audit.comparisons) - most_mask_comparisons, "comparison") +
         remark(fmt::format("{}, and {} with no key. Blocks: {} full, {} partial, {} empty.",
                            counted(audit.visible_pairs, "visible pair"), counted(audit.empty_rows, "row"),
                            audit.full_blocks, audit.partial_blocks, audit.empty_blocks)) +
         pictures(audit);
}

}  // namespace

Markup masks_section(const Report& report) {
  const Group<CaseAudit> masks = audits_by_urgency(report);
  Markup details;
  for (const CaseAudit* mask : masks | std::views::take(most_masks)) details += mask_in_detail(*mask);
  return section("The mask", "", details + omitted(std::ssize(masks) - most_masks, "mask"));
}

}  // namespace attnparity::html

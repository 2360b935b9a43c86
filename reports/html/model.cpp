#include <fmt/format.h>

#include <cmath>
#include <ranges>

#include "framework/record/layer_name.hpp"
#include "reports/html/charts.hpp"
#include "reports/html/layout.hpp"
#include "reports/html/sections.hpp"
#include "reports/layer_summary.hpp"
#include "reports/model_summary.hpp"
#include "reports/text.hpp"

namespace attnparity::html {
namespace {

constexpr Index most_rows = 23;
constexpr Index most_layers = 128;
constexpr Index widest_layer = 72;

std::string versus(const auto& sides) { return short_name(sides.a) + " vs " + short_name(sides.b); }

Table table_of_sides(const auto& columns) {
  Table table{{"a vs b"}};
  table.titles.insert(table.titles.end(), columns.begin(), columns.end());
  return table;
}

Markup first_failure(const ImplementationRecord& record, const ModelRecord& model) {
  if (!record.first_bad_layer) return "-";
  std::string place = short_name(layer_name(*record.first_bad_layer, model), widest_layer);
  if (record.first_bad_step) place += fmt::format(", decoding step {}", *record.first_bad_step);
  return alarming(place);
}

Markup layers(const LayerSummary& summary) {
  if (summary.rows.empty()) return {};
  Table table{summary.columns, 2};
  for (const std::vector<std::string>& cells : summary.rows) table.rows.emplace_back(cells.begin(), cells.end());
  return element("h3", summary.title) + draw(table);
}

Markup implementations(const ModelRecord& model) {
  if (model.implementations.empty()) return {};
  Table table{{"implementation", "first failure", "mask as intended", "repeats its bits", "loss"}, 2};
  for (const ImplementationRecord& record : model.implementations | std::views::take(most_rows)) {
    table.rows.push_back({short_name(record.name), first_failure(record, model),
                          record.masks_probed > 0 ? yes_or_alarming_no(!record.mask_misreading) : "-",
                          record.repeatable ? yes_or_alarming_no(*record.repeatable) : "-", loss_figure(record.loss)});
  }
  if (!std::isnan(model.reference_loss)) table.rows.push_back({"fp64", "", "", "", loss_figure(model.reference_loss)});
  return draw(table) + omitted(std::ssize(model.implementations) - most_rows, "implementation");
}

Markup logits(const ModelRecord& model) {
  if (model.logits.empty()) return {};
  IntervalChart differences{"Difference of the logits, from mean (○) to largest",
                            {"absolute difference (log scale)", Spacing::log}};
  IntervalChart divergences{"KL divergence of a token, from mean (○) to largest", {"nats (log scale)", Spacing::log}};
  Table table = table_of_sides(logit_columns);
  const auto add = [&](const LogitComparison& pair) {
    differences.intervals.push_back({versus(pair), pair.mean_abs, pair.mean_abs, pair.max_abs});
    divergences.intervals.push_back({versus(pair), pair.mean_kl, pair.mean_kl, pair.max_kl});
    std::vector<Markup>& row = table.rows.emplace_back(1, versus(pair));
    for (const std::string& figure : logit_figures(pair)) row.emplace_back(figure);
  };
  for (const LogitComparison& pair : model.logits | std::views::take(most_rows)) add(pair);
  Markup legend;
  if (model.noise_logits) {
    add(*model.noise_logits);
    differences.reference = model.noise_logits->mean_abs;
    divergences.reference = model.noise_logits->mean_kl;
    legend = remark("The last row is two runs that differ by harmless rounding alone; the dashed line is its mean.");
  }
  return element("h3", logits_title(model)) + legend + side_by_side(draw(differences) + draw(divergences)) +
         draw(table) + omitted(std::ssize(model.logits) - most_rows, "comparison");
}

std::string token_text(Index token, const std::string& text) {
  return text.empty() ? std::to_string(token) : fmt::format("{} “{}”", token, short_name(text, 24));
}

Markup decoding(const ModelRecord& model) {
  if (model.divergences.empty()) return {};
  IntervalChart margins{"The margin (○) against what rounding can move it by", {"fp64 logit of a's token, less b's"}};
  margins.reference = 0;
  Table table = table_of_sides(divergence_columns);
  for (const Divergence& flip : model.divergences | std::views::take(most_rows)) {
    margins.intervals.push_back(
        {fmt::format("{} #{}", versus(flip), flip.sequence), flip.margin, -flip.noise, flip.noise});
    table.rows.push_back({versus(flip), std::to_string(flip.sequence), std::to_string(flip.step),
                          token_text(flip.token_a, flip.text_a), token_text(flip.token_b, flip.text_b),
                          short_number(flip.margin), short_number(flip.noise), yes_or_alarming_no(flip.near_tie)});
  }
  return element("h3", "Greedy decoding: the first step that differs") + side_by_side(draw(margins)) + draw(table) +
         omitted(std::ssize(model.divergences) - most_rows, "divergence");
}

}  // namespace

Markup model_section(const Report& report) {
  if (!report.model) return {};
  const ModelRecord& model = *report.model;
  if (model.training) return training_section(*model.training);
  return section(
      "The whole model", model.name,
      implementations(model) + layers(summarise_layers(report, most_layers)) + logits(model) + decoding(model));
}

}  // namespace attnparity::html

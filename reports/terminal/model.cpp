#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "reports/layer_summary.hpp"
#include "reports/model_summary.hpp"
#include "reports/summary.hpp"
#include "reports/terminal/sections.hpp"
#include "reports/text.hpp"

namespace attnparity {
namespace {

constexpr Index most_rows = 10;
constexpr Index most_layers = 6;

Table table_of(const char* subject, std::span<const char* const> figures) {
  Table table{{{subject}}};
  for (const char* title : figures) table.columns.push_back({title, Align::right});
  return table;
}

Span answer(bool yes) { return {yes ? "yes" : "no", yes ? Tone::plain : Tone::bad}; }

std::vector<Span> implementation_row(const ImplementationRecord& record) {
  return {{record.name},
          record.first_bad_layer ? Span{std::to_string(*record.first_bad_layer), Tone::bad} : Span{"-"},
          record.masks_probed > 0 ? answer(!record.mask_misreading) : Span{"-"},
          record.repeatable ? answer(*record.repeatable) : Span{"-"},
          {loss_figure(record.loss)}};
}

void add_implementations(Page& page, const ModelRecord& model) {
  if (model.implementations.empty()) return;
  Table table =
      table_of("implementation", std::array{"first bad layer", "mask as intended", "repeats its bits", "loss"});
  for (const auto& record : leading(model.implementations, most_rows)) table.rows.push_back(implementation_row(record));
  if (!std::isnan(model.reference_loss))
    table.rows.push_back({{"fp64"}, {}, {}, {}, {loss_figure(model.reference_loss)}});
  page.heading("Each implementation through the whole model");
  page.table(table);
  page.omitted(std::ssize(model.implementations) - most_rows, "implementation");
}

std::vector<Span> logits_row(const LogitComparison& logits) {
  std::vector<Span> row{{fmt::format("{} vs {}", logits.a, logits.b)}};
  for (const std::string& figure : logit_figures(logits)) row.push_back({figure});
  return row;
}

void add_logits(Page& page, const ModelRecord& model) {
  if (model.logits.empty()) return;
  Table table = table_of("a vs b", logit_columns);
  for (const LogitComparison& logits : leading(model.logits, most_rows)) table.rows.push_back(logits_row(logits));
  if (model.noise_logits) table.rows.push_back(logits_row(*model.noise_logits));
  page.heading(logits_title(model));
  page.table(table);
  page.omitted(std::ssize(model.logits) - most_rows, "comparison");
}

void add_divergences(Page& page, const ModelRecord& model) {
  if (model.divergences.empty()) return;
  Table table = table_of("a vs b", divergence_columns);
  for (const Divergence& flip : leading(model.divergences, most_rows)) {
    table.rows.push_back({{fmt::format("{} vs {}", flip.a, flip.b)},
                          {std::to_string(flip.sequence)},
                          {std::to_string(flip.step)},
                          {std::to_string(flip.token_a)},
                          {std::to_string(flip.token_b)},
                          {short_number(flip.margin)},
                          {short_number(flip.noise)},
                          answer(flip.near_tie)});
  }
  page.heading("Greedy decoding: the first step that differs, and the margin there in the fp64 model");
  page.table(table);
  page.omitted(std::ssize(model.divergences) - most_rows, "divergence");
}

/// The largest error of dq, dk and dv at evenly spaced layers, from the first to the last.
void add_gradients(Page& page, const ModelRecord& model) {
  if (model.gradients.empty()) return;
  const std::vector<Index> shown = evenly_spaced(std::ssize(model.gradients.front().layers), most_layers);
  Table table{{{"attention"}, {"norm", Align::right, "of the weights"}, {"rel L2", Align::right}}};
  for (const Index layer : shown) {
    table.columns.push_back({std::to_string(layer), Align::right, layer == 0 ? "rel L2 at layer" : ""});
  }
  for (const ModelGradients& pass : leading(model.gradients, most_rows)) {
    std::vector<Span> row{{pass.name}, {fmt::format("{:#.6g}", pass.norm)}, {fmt::format("{:.1e}", pass.rel_l2)}};
    for (const Index number : shown) {
      if (number >= std::ssize(pass.layers)) break;
      const LayerGradients& layer = pass.layers[number];
      row.push_back({fmt::format("{:.1e}", worse(layer.dq_rel_l2, worse(layer.dk_rel_l2, layer.dv_rel_l2)))});
    }
    row.resize(table.columns.size());
    table.rows.push_back(row);
  }
  page.heading("Gradients through the whole model, against the fp64 model; at a layer, the worst of dq, dk and dv");
  page.table(table);
  page.omitted(std::ssize(model.gradients) - most_rows, "implementation");
}

void add_layers(Page& page, const LayerSummary& summary) {
  if (summary.rows.empty()) return;
  Table table;
  for (const std::string& title : summary.columns)
    table.columns.push_back({title, table.columns.size() == 1 ? Align::left : Align::right});
  for (const std::vector<std::string>& cells : summary.rows) {
    std::vector<Span>& row = table.rows.emplace_back(cells.size());
    std::ranges::transform(cells, row.begin(), [](const std::string& cell) { return Span{cell}; });
  }
  page.heading(clipped(printable(summary.title), Page::width));
  page.table(table);
}

}  // namespace

void add_model(Page& page, const Report& report) {
  if (!report.model) return;
  add_layers(page, summarise_layers(report, most_layers));
  add_implementations(page, *report.model);
  add_logits(page, *report.model);
  add_divergences(page, *report.model);
  add_gradients(page, *report.model);
  if (report.model->training) add_training(page, *report.model->training);
}

}  // namespace attnparity

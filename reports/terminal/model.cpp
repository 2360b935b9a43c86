#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "framework/base/core/words.hpp"
#include "reports/layer_summary.hpp"
#include "reports/summary.hpp"
#include "reports/terminal/sections.hpp"
#include "reports/text.hpp"

namespace attnparity {
namespace {

constexpr Index most_rows = 10;
constexpr Index most_layers = 6;

Table table_of(const char* subject, std::initializer_list<const char*> figures) {
  Table table{{{subject}}};
  for (const char* title : figures) table.columns.push_back({title, Align::right});
  return table;
}

std::string loss_figure(double loss) { return std::isnan(loss) ? "-" : fmt::format("{:.6f}", loss); }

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
  Table table = table_of("implementation", {"first bad layer", "mask as intended", "repeats its bits", "loss"});
  for (const auto& record : leading(model.implementations, most_rows)) table.rows.push_back(implementation_row(record));
  if (!std::isnan(model.reference_loss))
    table.rows.push_back({{"fp64"}, {}, {}, {}, {loss_figure(model.reference_loss)}});
  page.heading("Each implementation through the whole model");
  page.table(table);
  page.omitted(std::ssize(model.implementations) - most_rows, "implementation");
}

std::vector<Span> logits_row(const LogitComparison& logits) {
  return {
      {fmt::format("{} vs {}", logits.a, logits.b)}, {short_number(logits.max_abs)}, {short_number(logits.mean_abs)},
      {percentage(logits.top1_agreement)},           {short_number(logits.mean_kl)}, {short_number(logits.max_kl)}};
}

void add_logits(Page& page, const ModelRecord& model) {
  if (model.logits.empty()) return;
  Table table = table_of("a vs b", {"max abs", "mean abs", "same top-1", "mean KL", "max KL"});
  for (const LogitComparison& logits : leading(model.logits, most_rows)) table.rows.push_back(logits_row(logits));
  if (model.noise_logits) table.rows.push_back(logits_row(*model.noise_logits));
  page.heading(fmt::format("Logits at {}, without padding", counted(model.logits.front().tokens, "token")));
  page.table(table);
  page.omitted(std::ssize(model.logits) - most_rows, "comparison");
}

void add_divergences(Page& page, const ModelRecord& model) {
  if (model.divergences.empty()) return;
  Table table = table_of("a vs b", {"sequence", "step", "a's token", "b's token", "margin", "noise", "near tie"});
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
  const Index depth = std::ssize(model.gradients.front().layers);
  const Index shown = std::min(depth, most_layers);
  const auto layer_in = [&](Index column) { return column == 0 ? 0 : column * (depth - 1) / (shown - 1); };
  Table table{{{"attention"}, {"norm", Align::right, "of the weights"}, {"rel L2", Align::right}}};
  for (Index column = 0; column < shown; ++column) {
    table.columns.push_back({std::to_string(layer_in(column)), Align::right, column == 0 ? "rel L2 at layer" : ""});
  }
  for (const ModelGradients& pass : leading(model.gradients, most_rows)) {
    std::vector<Span> row{{pass.name}, {fmt::format("{:#.6g}", pass.norm)}, {fmt::format("{:.1e}", pass.rel_l2)}};
    for (Index column = 0; column < shown && layer_in(column) < std::ssize(pass.layers); ++column) {
      const LayerGradients& layer = pass.layers[layer_in(column)];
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

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "framework/base/core/words.hpp"
#include "reports/summary.hpp"
#include "reports/terminal/sections.hpp"
#include "reports/text.hpp"

namespace attnparity {
namespace {

constexpr Index most_couples = 6;
/// What a line needs beside the names: its indent and layer, and each mode's columns. Longer names get their own line.
constexpr Index margin_width = 9;
constexpr Index mode_width = 39;

/// Error grows fastest in the first layers, so of 24 these are numbers 0, 1, 2, 4, 8, 12 and 23.
std::set<Index> chosen_positions(Index layers) {
  std::set<Index> positions{layers / 2, layers - 1};
  for (const Index early : {0, 1, 2, 4, 8}) {
    if (early < layers) positions.insert(early);
  }
  return positions;
}

/// The four cells of one mode: the worst of each figure over `pairs`.
void append_cells(std::vector<Span>& row, const Group<Pair>& pairs, Mode mode) {
  Mismatch worst;
  Index count = 0;
  Index identical = 0;
  for (const Pair* pair : pairs) {
    if (pair->mode != mode) continue;
    ++count;
    identical += pair->mismatch.bit_identical ? 1 : 0;
    worst.mismatch_fraction = worse(worst.mismatch_fraction, pair->mismatch.mismatch_fraction);
    worst.max_abs = worse(worst.max_abs, pair->mismatch.max_abs);
    worst.max_rel = worse(worst.max_rel, pair->mismatch.max_rel);
  }
  const char* yes_or_no = identical == count ? "yes" : "no";
  for (const std::string& cell :
       {percentage(worst.mismatch_fraction), short_number(worst.max_abs), short_number(worst.max_rel),
        count > 1 ? fmt::format("{}/{}", identical, count) : std::string(yes_or_no)}) {
    row.push_back({count > 0 ? cell : "-"});
  }
}

/// Two backends a line, with the columns of each mode that the report has.
class PairTable {
 public:
  explicit PairTable(const Report& report) {
    add_mode(report, Mode::isolated, "isolated: same Q, K, V");
    add_mode(report, Mode::propagated, "propagated: own inputs");
  }

  void add_row(const std::string& name, const std::string& layer, const Group<Pair>& pairs) {
    const bool name_fits = text_width(printable(name)) <= Page::width - margin_width - mode_width * std::ssize(modes_);
    if (!name_fits) table_.rows.push_back({{name}});
    std::vector<Span> row{{name_fits ? name : ""}, {layer}};
    for (const Mode mode : modes_) append_cells(row, pairs, mode);
    table_.rows.push_back(std::move(row));
  }

  const Table& table() const { return table_; }

 private:
  void add_mode(const Report& report, Mode mode, const char* title) {
    if (std::ranges::count(report.pairs, mode, &Pair::mode) == 0) return;
    modes_.push_back(mode);
    table_.columns.push_back({"mismatch", Align::right, title});
    for (const char* column : {"max abs", "max rel", "same bits"}) table_.columns.push_back({column, Align::right});
  }

  std::vector<Mode> modes_;
  Table table_{{{"a vs b"}, {"layer", Align::right}}};
};

enum class Detail { by_layer, worst_only };

void add_couple(PairTable& table, const Group<Pair>& pairs, Detail detail) {
  std::string name = fmt::format("{} vs {}", pairs.front()->a, pairs.front()->b);
  auto layers = group_by(pairs, &Pair::layer);
  std::ranges::sort(layers, {}, [](const Group<Pair>& layer) { return layer.front()->layer; });
  std::set<Index> positions;
  if (detail == Detail::by_layer || layers.size() == 1) positions = chosen_positions(std::ssize(layers));
  for (const Index position : positions) {
    table.add_row(std::exchange(name, ""), std::to_string(layers[position].front()->layer), layers[position]);
  }
  if (positions.size() < layers.size()) table.add_row(name, "worst", pairs);
}

}  // namespace

void add_pairs(Page& page, const Report& report) {
  if (report.pairs.empty()) return;
  // A share of mismatches means nothing without its tolerances, so the table keeps to those of the first pair.
  const Closeness closeness = report.pairs.front().mismatch.closeness;
  const auto comparable = those_of(report.pairs, [&](const Pair& pair) {
    return pair.mismatch.closeness.atol == closeness.atol && pair.mismatch.closeness.rtol == closeness.rtol;
  });
  const auto couples = group_by(comparable, [](const Pair& pair) { return std::tie(pair.a, pair.b); });
  PairTable table(report);
  Index shown = 0;
  for (const Group<Pair>& couple : leading(couples, most_couples)) {
    add_couple(table, couple, shown == 0 ? Detail::by_layer : Detail::worst_only);
    shown += std::ssize(couple);
  }
  page.heading(fmt::format("Backend against backend; a mismatch is |a - b| > {:g} + {:g} |b|, and decides nothing",
                           closeness.atol, closeness.rtol));
  page.table(table.table());
  page.omitted(std::ssize(report.pairs) - shown, "comparison");
}

}  // namespace attnparity

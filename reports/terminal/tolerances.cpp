#include <fmt/format.h>

#include "reports/terminal/brief.hpp"
#include "reports/terminal/sections.hpp"
#include "reports/text.hpp"
#include "reports/tolerance_summary.hpp"

namespace attnparity {
namespace {

constexpr Index most_comparisons = 6;
constexpr Index most_tolerance_layers = 32;
constexpr Index most_faults = 16;

Tone tone_of(const Tolerance& tolerance) { return is_met(tolerance) ? Tone::plain : Tone::bad; }

/// One tensor of two sides, over the layers of a case.
class Series {
 public:
  explicit Series(const Group<Tolerance>& tolerances) : first_(*tolerances.front()), widest_(widest(tolerances)) {
    for (const Tolerance* tolerance : tolerances) {
      (tolerance->mode == Mode::isolated ? isolated_ : propagated_).push_back(tolerance);
    }
  }

  void add_title(Page& page, bool with_case) const {
    page.heading(clipped(printable("Tolerance of " + subject(with_case)), Page::width));
  }

  /// The figures alone, on one line.
  void add_figures(Page& page, std::string_view label, bool with_case) const {
    page.labelled(label,
                  {fmt::format("{}: atol={:g}, rtol={:g}{}", subject(with_case), widest_.atol, widest_.rtol,
                               is_met(widest_) ? "" : ", which these outputs do not meet"),
                   tone_of(widest_)},
                  1);
  }

  /// Unwrapped, so that they can be pasted.
  void add_lines_to_paste(Page& page) const {
    page.detail({fmt::format("On the same inputs{}; expected is {}.", isolated_.size() > 1 ? ", at any layer" : "",
                             describe_expected(first_)),
                 Tone::faint});
    for (const std::string& line : lines_to_paste(widest_)) page.line({{"  " + line}});
  }

  void add_evidence(Page& page) const {
    if (widest_.needed_atol) {
      page.detail(
          {fmt::format("The outputs of this one run needed atol={} at that rtol.", short_number(*widest_.needed_atol)),
           tone_of(widest_)});
    }
    const std::string misses = describe_misses(first_);
    if (misses.empty()) return;
    page.detail({(isolated_.size() > 1 ? fmt::format("The tolerance of layer {} ", first_.layer) : "It ") + misses});
    const std::vector<std::string>& missed = first_.faults_let_through;
    std::string names;
    for (const std::string& name : leading(missed, most_faults)) names += (names.empty() ? "" : ", ") + name;
    if (!names.empty()) page.paragraph({"    "}, {names, Tone::doubtful});
    page.omitted(std::ssize(missed) - most_faults, "faulty kernel");
  }

  void add_growth(Page& page) const {
    if (propagated_.size() < 2) return;
    page.detail({fmt::format("Where each feeds its own next layer, atol grows to {:g} by layer {}.",
                             propagated_.back()->atol, propagated_.back()->layer)});
  }

  void add_layers(Page& page) const {
    if (isolated_.size() < 2) return;
    Table table{{{"layer", Align::right}, {"rtol", Align::right}, {"atol", Align::right, "isolated"}}};
    table.columns.push_back({"needed", Align::right});
    if (!propagated_.empty()) {
      table.columns.insert(table.columns.end(), {{"atol", Align::right, "propagated"}, {"needed", Align::right}});
    }
    for (const Tolerance* isolated : leading(isolated_, most_tolerance_layers)) {
      auto& row = table.rows.emplace_back();
      row = {{fmt::format("{}", isolated->layer)}, {fmt::format("{:g}", isolated->rtol)}};
      add_cells(row, isolated);
      if (propagated_.empty()) continue;
      const auto propagated = std::ranges::find(propagated_, isolated->layer, &Tolerance::layer);
      add_cells(row, propagated != propagated_.end() ? *propagated : nullptr);
    }
    page.table(table);
    page.omitted(std::ssize(isolated_) - most_tolerance_layers, "layer");
  }

 private:
  std::string subject(bool with_case) const {
    return fmt::format("{} against {}{}{}", first_.a, first_.b,
                       first_.tensor == Role::out ? "" : ", " + first_.tensor.name(),
                       with_case ? ", in " + first_.case_name : "");
  }

  static void add_cells(std::vector<Span>& row, const Tolerance* tolerance) {
    row.push_back({tolerance != nullptr ? fmt::format("{:g}", tolerance->atol) : "-"});
    if (tolerance == nullptr || !tolerance->needed_atol) return row.push_back({"-"});
    row.push_back({short_number(*tolerance->needed_atol), tone_of(*tolerance)});
  }

  const Tolerance& first_;
  Tolerance widest_;  ///< Over the layers, in the first one's mode.
  Group<Tolerance> isolated_;
  Group<Tolerance> propagated_;
};

bool are_of_several_cases(const std::vector<Group<Tolerance>>& groups) {
  return groups.front().front()->case_name != groups.back().front()->case_name;
}

}  // namespace

// The first comparison has its lines to paste, and the others their figures.
void add_brief_tolerances(Page& page, const Report& report, const Room& room) {
  const auto groups = tolerance_series(report);
  const bool several_cases = are_of_several_cases(groups);
  const bool in_full = room.answer_lines > 0;
  if (in_full) {
    const Series first(groups.front());
    first.add_title(page, several_cases);
    first.add_lines_to_paste(page);
    first.add_evidence(page);
    first.add_growth(page);
    if (groups.size() > 1) page.gap();
  }
  for (const Group<Tolerance>& group : leading(groups, room.items).subspan(in_full ? 1 : 0)) {
    Series(group).add_figures(page, in_full ? "Also" : "Use", several_cases);
  }
  add_count_of_rest(page, std::ssize(groups) - room.items, "tolerance");
}

// Beside pairs and curves, the first comparison's lines must do. A report of tolerances alone has room for more.
void add_tolerances(Page& page, const Report& report) {
  const auto groups = tolerance_series(report);
  if (groups.empty()) return;
  const bool in_full = report.pairs.empty() && report.amplifications.empty();
  const bool several_cases = are_of_several_cases(groups);
  const Index shown = in_full ? most_comparisons : 1;
  for (const Group<Tolerance>& group : leading(groups, shown)) {
    const Series series(group);
    series.add_title(page, several_cases);
    series.add_lines_to_paste(page);
    if (!in_full) continue;
    series.add_evidence(page);
    if (&group == &groups.front()) series.add_layers(page);
  }
  page.omitted(std::ssize(groups) - shown, "comparison");
}

}  // namespace attnparity

#include <fmt/format.h>

#include <tuple>

#include "framework/core/words.hpp"
#include "framework/tolerance/advice.hpp"
#include "reports/summary.hpp"
#include "reports/terminal/sections.hpp"
#include "reports/text.hpp"

namespace attnparity {
namespace {

constexpr Index most_comparisons = 6;
constexpr Index most_layers = 32;
constexpr Index most_faults = 16;

/// One tensor of two sides, over the layers of a case.
class Series {
 public:
  explicit Series(const Group<Tolerance>& tolerances) : first_(*tolerances.front()), widest_(first_) {
    for (const Tolerance* tolerance : tolerances) {
      (tolerance->mode == Mode::isolated ? isolated_ : propagated_).push_back(tolerance);
      if (tolerance->mode != first_.mode) continue;
      widest_.atol = std::max(widest_.atol, tolerance->atol);
      widest_.rtol = std::max(widest_.rtol, tolerance->rtol);
      widest_.needed_atol = std::max(widest_.needed_atol, tolerance->needed_atol);
    }
  }

  void add_title(Page& page, bool with_case) const {
    page.heading(clipped(printable(fmt::format("Tolerance of {} against {}{}{}", first_.a, first_.b,
                                               first_.tensor == "out" ? "" : ", " + first_.tensor,
                                               with_case ? ", in " + first_.case_name : "")),
                         Page::width));
  }

  /// Unwrapped, so that they can be pasted.
  void add_lines_to_paste(Page& page) const {
    const bool against_fp64 = first_.b == reference_name;
    page.detail({fmt::format("On the same inputs{}; expected is {}.", isolated_.size() > 1 ? ", at any layer" : "",
                             against_fp64 ? "fp64 attention of them, rounded to their dtype or not" : first_.b),
                 Tone::faint});
    page.line({{fmt::format("  torch.testing.assert_close(actual, expected, atol={:g}, rtol={:g}{})", widest_.atol,
                            widest_.rtol, against_fp64 ? ", check_dtype=False" : "")}});
    page.line(
        {{fmt::format("  CHECK_THAT(actual, Catch::Matchers::WithinAbs(expected, {:g} + {:g} * std::abs(expected)));",
                      widest_.atol, widest_.rtol)}});
  }

  void add_evidence(Page& page) const {
    if (widest_.needed_atol) {
      page.detail({fmt::format("These outputs need atol={} at that rtol.", short_number(*widest_.needed_atol)),
                   widest_.needed_atol <= widest_.atol ? Tone::plain : Tone::bad});
    }
    if (first_.faults_judged_wrong.value_or(0) == 0) return;
    const std::vector<std::string>& missed = first_.faults_let_through;
    page.detail({fmt::format("{} lets through {} of the {} that the full judge fails{}",
                             isolated_.size() > 1 ? fmt::format("The tolerance of layer {}", first_.layer) : "It",
                             missed.size(), counted(*first_.faults_judged_wrong, "faulty kernel"),
                             missed.empty() ? "." : ":")});
    std::string names;
    for (const std::string& name : leading(missed, most_faults)) names += (names.empty() ? "" : ", ") + name;
    if (!names.empty()) page.paragraph({"    "}, {names, Tone::doubtful});
    page.omitted(std::ssize(missed) - most_faults, "faulty kernel");
  }

  void add_layers(Page& page) const {
    if (isolated_.size() < 2) return;
    Table table{{{"layer", Align::right}, {"rtol", Align::right}, {"atol", Align::right, "isolated"}}};
    table.columns.push_back({"needed", Align::right});
    if (!propagated_.empty()) {
      table.columns.insert(table.columns.end(), {{"atol", Align::right, "propagated"}, {"needed", Align::right}});
    }
    for (const Tolerance* isolated : leading(isolated_, most_layers)) {
      auto& row = table.rows.emplace_back();
      row = {{fmt::format("{}", isolated->layer)}, {fmt::format("{:g}", isolated->rtol)}};
      add_cells(row, isolated);
      if (propagated_.empty()) continue;
      const auto propagated = std::ranges::find(propagated_, isolated->layer, &Tolerance::layer);
      add_cells(row, propagated != propagated_.end() ? *propagated : nullptr);
    }
    page.table(table);
    page.omitted(std::ssize(isolated_) - most_layers, "layer");
  }

 private:
  static void add_cells(std::vector<Span>& row, const Tolerance* tolerance) {
    row.push_back({tolerance != nullptr ? fmt::format("{:g}", tolerance->atol) : "-"});
    if (tolerance == nullptr || !tolerance->needed_atol) return row.push_back({"-"});
    row.push_back(
        {short_number(*tolerance->needed_atol), tolerance->needed_atol <= tolerance->atol ? Tone::plain : Tone::bad});
  }

  const Tolerance& first_;
  Tolerance widest_;  ///< Over the layers, in the first one's mode.
  Group<Tolerance> isolated_;
  Group<Tolerance> propagated_;
};

}  // namespace

// Beside pairs and curves, the first comparison's lines must do. A report of tolerances alone has room for more.
void add_tolerances(Page& page, const Report& report) {
  const auto groups = group_by(all_of(report.tolerances), [](const Tolerance& tolerance) {
    return std::tuple(tolerance.case_name, tolerance.a, tolerance.b, tolerance.tensor);
  });
  if (groups.empty()) return;
  const bool in_full = report.pairs.empty() && report.amplifications.empty();
  const bool several_cases = groups.front().front()->case_name != groups.back().front()->case_name;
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

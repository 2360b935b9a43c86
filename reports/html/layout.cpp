#include "reports/html/layout.hpp"

#include <array>

#include "framework/base/core/words.hpp"
#include "framework/record/names.hpp"
#include "reports/text.hpp"

namespace attnparity::html {
namespace {

Markup table_row(const char* cell_tag, const auto& cells, Index text_columns) {
  Markup row;
  for (Index i = 0; i < std::ssize(cells); ++i) row += styled(cell_tag, i < text_columns ? "text" : "", cells[i]);
  return element("tr", row);
}

Markup table_head(const Table& table) {
  if (table.titles.empty()) return {};
  Markup groups;
  for (const auto& [title, columns] : table.groups) {
    groups += element("th", {{"class", title.empty() ? "" : "group"}, {"colspan", std::to_string(columns)}}, title);
  }
  if (!groups.empty()) groups = element("tr", groups);
  return element("thead", groups + table_row("th", table.titles, table.text_columns));
}

Markup unless_empty(const char* tag, const char* classes, const Markup& content) {
  return content.empty() ? Markup() : styled(tag, classes, content);
}

}  // namespace

Markup section(const std::string& title, const std::string& lead, const Markup& body) {
  return body.empty() ? Markup() : line_break() + element("section", element("h2", title) + remark(lead) + body);
}

Markup paragraph(const Markup& text) { return unless_empty("p", "", text); }
Markup remark(const Markup& text) { return unless_empty("p", "faint", text); }
Markup line_to_copy(const std::string& line) { return unless_empty("pre", "", line); }
Markup side_by_side(const Markup& parts) { return unless_empty("div", "columns", parts); }

Markup folded(const Markup& summary, const Markup& body, Fold fold) {
  if (body.empty()) return {};
  return element("details", {{"open", fold == Fold::open ? "open" : ""}}, element("summary", summary) + body);
}

Markup omitted(Index count, const char* noun) {
  return count > 0 ? remark("Not shown: " + counted(count, noun) + ". The JSON report has everything.") : Markup();
}

std::string short_name(const std::string& name, Index width) { return clipped(printable(name), width); }

const char* tone_of(Verdict verdict) {
  if (verdict == Verdict::pass) return "good";
  return verdict == Verdict::fail || verdict == Verdict::crashed ? "bad" : "doubtful";
}

Markup badge(Verdict verdict) {
  constexpr std::array signs{"✓ ", "✕ ", "? ", "– ", "✕ "};  // In the order of Verdict.
  return styled("span", std::string("badge ") + tone_of(verdict),
                std::string(signs[static_cast<std::size_t>(verdict)]).append(verdict_name(verdict)));
}

Markup alarming(const Markup& text) { return styled("b", "bad", "✕ " + text); }
Markup yes_or_alarming_no(bool yes) { return yes ? Markup("yes") : alarming("no"); }

Markup draw(const Table& table) {
  if (table.rows.empty()) return {};
  Markup rows;
  for (const auto& row : table.rows) rows += table_row("td", row, table.text_columns);
  return styled("div", table.titles.empty() ? "facts" : "table",
                element("table", table_head(table) + element("tbody", rows)));
}

}  // namespace attnparity::html

#include "reports/terminal/page.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "framework/base/core/words.hpp"
#include "reports/text.hpp"

namespace attnparity {
namespace {

constexpr Index label_columns = 8;
constexpr Index column_gap = 2;
constexpr Index least_clipped_width = 9;

/// The ANSI parameters of each Tone.
constexpr std::array<std::string_view, 6> tone_codes{"", "1", "2", "1;32", "1;31", "1;33"};

Span spaces(Index count) { return {std::string(std::max<Index>(count, 0), ' ')}; }

Span lead_of(std::string_view label) {
  return {fmt::format("{}{:{}} ", spaces(Page::indent).text, label, label_columns),
          label.empty() ? Tone::plain : Tone::strong};
}

bool is_caption(const std::vector<Span>& row) { return row.size() == 1; }

std::vector<Index> column_widths(const Table& table) {
  std::vector<Index> widths;
  std::vector<Index> floors;
  for (std::size_t i = 0; i < table.columns.size(); ++i) {
    const Column& column = table.columns[i];
    Index width = text_width(column.title);
    for (const auto& row : table.rows) {
      if (!is_caption(row)) width = std::max(width, text_width(printable(row[i].text)));
    }
    widths.push_back(std::min(width, Page::width));
    floors.push_back(column.align == Align::left ? std::max(least_clipped_width, text_width(column.title)) : width);
  }
  const Index room = Page::width - Page::indent - column_gap * (std::ssize(widths) - 1);
  for (Index excess = std::reduce(widths.begin(), widths.end()) - room; excess > 0; --excess) {
    std::size_t widest = 0;
    for (std::size_t i = 1; i < widths.size(); ++i) {
      if (widths[i] - floors[i] > widths[widest] - floors[widest]) widest = i;
    }
    if (widths[widest] > floors[widest]) --widths[widest];
  }
  return widths;
}

std::vector<Span> lay_out_row(const Table& table, const std::vector<Index>& widths, const std::vector<Span>& cells) {
  std::vector<Span> spans;
  Index pending = Page::indent;
  for (std::size_t i = 0; i < cells.size(); ++i) {
    const std::string text = clipped(printable(cells[i].text), widths[i]);
    const Index padding = widths[i] - text_width(text);
    const Index before = table.columns[i].align == Align::right ? padding : 0;
    spans.push_back(spaces(pending + before));
    spans.push_back({text, cells[i].tone});
    pending = padding - before + column_gap;
  }
  return spans;
}

/// Each group's title, ruled to the end of its last column. Empty if there are no groups.
std::string group_titles(const Table& table, const std::vector<Index>& widths) {
  std::string titles;
  Index start = Page::indent;
  const auto rule_to = [&](Index end) {
    if (!titles.empty() && std::ssize(titles) < end) titles.resize(end, '-');
  };
  for (std::size_t i = 0; i < widths.size(); ++i) {
    if (!table.columns[i].group.empty()) {
      rule_to(start - column_gap);
      titles += spaces(start - std::ssize(titles)).text + table.columns[i].group + ' ';
    }
    start += widths[i] + column_gap;
  }
  rule_to(start - column_gap);
  return titles;
}

}  // namespace

void Page::line(const std::vector<Span>& spans) {
  for (const Span& span : spans) {
    const std::string text = printable(span.text);
    const bool coloured = colour_ == Colour::on && span.tone != Tone::plain && !text.empty();
    text_ += coloured ? fmt::format("\x1b[{}m{}\x1b[0m", tone_codes[static_cast<std::size_t>(span.tone)], text) : text;
  }
  text_.erase(text_.find_last_not_of(' ') + 1);
  text_ += '\n';
}

void Page::paragraph(const Span& lead, const Span& text, Index most_lines) {
  const Index margin = text_width(lead.text);
  std::vector<std::string> lines = wrapped(printable(text.text), width - margin);
  if (std::ssize(lines) > most_lines) {  // The last line keeps its start and the text's end.
    const std::string rest = fmt::to_string(fmt::join(lines.begin() + most_lines - 1, lines.end(), " "));
    lines.resize(most_lines);
    lines.back() = clipped(rest, width - margin);
  }
  for (std::size_t i = 0; i < lines.size(); ++i) line({i == 0 ? lead : spaces(margin), {lines[i], text.tone}});
}

void Page::labelled(std::string_view label, const Span& text, Index most_lines) {
  paragraph(lead_of(label), text, most_lines);
}

void Page::command(std::string_view label, const std::string& text) { line({lead_of(label), {text}}); }

void Page::answer(const std::string& question, const std::string& text) {
  const std::string asked = printable(question);
  const std::vector<std::string> lines = wrapped(asked + ' ' + printable(text), width - 2 * indent);
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const std::size_t own = i == 0 && lines[i].starts_with(asked) ? asked.size() : 0;
    line({spaces(i == 0 ? indent : 2 * indent), {lines[i].substr(0, own), Tone::strong}, {lines[i].substr(own)}});
  }
}

void Page::detail(const Span& text) { paragraph(spaces(indent), text); }

void Page::gap() {
  if (!text_.empty()) text_ += '\n';
}

void Page::heading(std::string_view title) {
  gap();
  paragraph({}, {std::string(title), Tone::strong});
}

void Page::table(const Table& table) {
  const std::vector<Index> widths = column_widths(table);
  if (const std::string groups = group_titles(table, widths); !groups.empty()) line({{groups, Tone::faint}});
  std::vector<Span> titles(table.columns.size());
  std::ranges::transform(table.columns, titles.begin(),
                         [](const Column& column) { return Span{column.title, Tone::faint}; });
  line(lay_out_row(table, widths, titles));
  for (const auto& row : table.rows) {
    if (is_caption(row)) {
      detail(row.front());
    } else {
      line(lay_out_row(table, widths, row));
    }
  }
}

void Page::omitted(Index count, std::string_view noun) {
  if (count <= 0) return;
  detail({fmt::format("... and {}, in the JSON report", counted(count, fmt::format("more {}", noun))), Tone::faint});
}

Index Page::lines() const { return std::ranges::count(text_, '\n'); }

}  // namespace attnparity

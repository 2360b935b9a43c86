#pragma once

#include <string>
#include <vector>

#include "framework/judge/result.hpp"
#include "reports/html/markup.hpp"

// The pieces of which sections are made. Those that wrap content are empty where it is.

namespace attnparity::html {

/// `lead` says how to read it.
Markup section(const std::string& title, const std::string& lead, const Markup& body);
Markup paragraph(const Markup& text);
/// A fainter paragraph.
Markup remark(const Markup& text);
/// One click selects all of it.
Markup line_to_copy(const std::string& line);
/// Figures or tables, two to a row where there is room.
Markup side_by_side(const Markup& parts);

enum class Fold { closed, open };
Markup folded(const Markup& summary, const Markup& body, Fold fold);

/// Says that the report holds `count` further things of a kind, if it does.
Markup omitted(Index count, const char* noun);
/// For a name that is repeated, or has little room.
std::string short_name(const std::string& name, Index width = 60);

/// The class that colours a verdict.
const char* tone_of(Verdict verdict);
/// A sign and a word, in the verdict's colour.
Markup badge(Verdict verdict);
/// Stands out, by a sign as well as by colour.
Markup alarming(const Markup& text);
Markup yes_or_alarming_no(bool yes);

struct ColumnGroup {
  std::string title;
  Index columns;
};

struct Table {
  std::vector<std::string> titles;
  Index text_columns = 1;                ///< The first ones. The rest hold figures, and are aligned to the right.
  std::vector<ColumnGroup> groups = {};  ///< A row of titles above the others.
  std::vector<std::vector<Markup>> rows = {};
};

/// A long table scrolls under its titles.
Markup draw(const Table& table);

}  // namespace attnparity::html

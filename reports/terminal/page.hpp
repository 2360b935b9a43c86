#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "framework/base/core/index.hpp"

namespace attnparity {

enum class Colour { off, on };
enum class Tone { plain, strong, faint, good, bad, doubtful };

struct Span {
  std::string text;
  Tone tone = Tone::plain;
};

enum class Align { left, right };

struct Column {
  std::string title;
  Align align = Align::left;
  std::string group = {};  ///< A title over this column and those after it, up to the next group.
};

struct Table {
  std::vector<Column> columns;
  std::vector<std::vector<Span>> rows = {};  ///< A span for each column, or a caption: one for the whole row.
};

/// Text for a terminal. All that is added is made printable here, so the only escape sequences are those of tones.
class Page {
 public:
  static constexpr Index width = 100;
  static constexpr Index indent = 2;

  explicit Page(Colour colour) : colour_(colour) {}

  /// One line, however long.
  void line(const std::vector<Span>& spans);
  /// `text` follows `lead`, and is wrapped to stay clear of it. The middle of a very long text is left out.
  void paragraph(const Span& lead, const Span& text);
  /// An indented paragraph.
  void detail(const Span& text);
  /// An empty line, except at the top of the page.
  void gap();
  void heading(std::string_view title);
  /// Indented. Left-aligned columns are clipped to fit the page.
  void table(const Table& table);
  /// Says that the report holds `count` further things of a kind, if it does.
  void omitted(Index count, std::string_view noun);

  const std::string& text() const { return text_; }

 private:
  Colour colour_;
  std::string text_;
};

}  // namespace attnparity

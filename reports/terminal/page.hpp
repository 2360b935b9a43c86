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
  static constexpr Index screen_lines = 30;
  static constexpr Index most_paragraph_lines = 8;

  explicit Page(Colour colour) : colour_(colour) {}

  /// One line, however long.
  void line(const std::vector<Span>& spans);
  /// `text` follows `lead`, and is wrapped to stay clear of it. What exceeds `most_lines` is left out.
  void paragraph(const Span& lead, const Span& text, Index most_lines = most_paragraph_lines);
  /// "  Cause    text", wrapped under the text. Labels of up to 8 letters line up; an empty one continues the last.
  void labelled(std::string_view label, const Span& text, Index most_lines = most_paragraph_lines);
  /// As labelled(), but on one line however long, so that it can be pasted.
  void command(std::string_view label, const std::string& text);
  /// A question, and its answer from the same line on. Further lines are indented twice.
  void answer(const std::string& question, const std::string& text);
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
  Index lines() const;

 private:
  Colour colour_;
  std::string text_;
};

}  // namespace attnparity

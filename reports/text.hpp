#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "framework/base/core/index.hpp"

namespace attnparity {

std::string replaced(std::string_view text, char letter, std::string_view replacement);

/// Valid UTF-8 that only shows itself: each byte of a control character, of a change of writing direction or of a
/// broken sequence is spelt out, as \x1b.
std::string printable(std::string_view text);

/// printable(), and safe in the text or a double-quoted attribute of XML or HTML.
std::string markup_text(std::string_view text);

// These three take valid UTF-8, and count one column for each code point.

Index text_width(std::string_view text);
/// At most `width` columns, with "..." for the middle: names that are too long tend to differ at their ends.
std::string clipped(std::string_view text, Index width);
/// Broken at spaces; a word longer than a line is clipped.
std::vector<std::string> wrapped(std::string_view text, Index width);

/// Adds `more` to `text`, with a space between them if both have words.
void append_sentence(std::string& text, const std::string& more);
/// Broken after each full stop that a space follows.
std::vector<std::string> sentences_in(const std::string& text);

/// Three significant digits, in few columns: "0.00781", "24320", "1.2e-07", "inf", "NaN".
std::string short_number(double value);
/// A share of a budget, rounded up so that a failure never reads as 1.00.
std::string budget_figure(double used);

/// A line that a shell splits into exactly `words`.
std::string shell_command(const std::vector<std::string>& words);

}  // namespace attnparity

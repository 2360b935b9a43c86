#include "reports/text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "framework/base/core/words.hpp"

namespace attnparity {
namespace {

bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

/// Controls, line separators, the marks that reorder the text around them, and the two codes that XML forbids.
bool steers_terminal(char32_t code) {
  return code < 0x20 || (code >= 0x7F && code < 0xA0) || code == 0x061C || code == 0x200E || code == 0x200F ||
         (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069) || code == 0xFFFE || code == 0xFFFF;
}

/// The length in bytes of the first character of `text`, or 0 if it is broken or must not reach a terminal.
std::size_t printable_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  if (length == 0) return steers_terminal(lead) ? 0 : 1;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  char32_t code = lead & (0x7F >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if (!is_continuation(byte)) return 0;
    code = (code << 6) | (byte & 0x3F);
  }
  constexpr std::array<char32_t, 3> least_of_length{0x80, 0x800, 0x10000};
  const bool valid = code >= least_of_length[length - 2] && code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF);
  return valid && !steers_terminal(code) ? length : 0;
}

std::size_t offset_of_column(std::string_view text, Index column) {
  for (std::size_t offset = 0; offset < text.size(); ++offset) {
    if (!is_continuation(text[offset]) && column-- == 0) return offset;
  }
  return text.size();
}

std::string shell_word(const std::string& word) {
  if (printable(word) == word) return shell_quoted(word);
  // Inside $'...' the shell turns \xNN back into the byte, so the command stays one line that is safe to print.
  return fmt::format("$'{}'", printable(replaced(replaced(word, '\\', R"(\\)"), '\'', R"(\')")));
}

}  // namespace

std::string replaced(std::string_view text, char letter, std::string_view replacement) {
  std::string result;
  for (const char& byte : text) result += byte == letter ? replacement : std::string_view(&byte, 1);
  return result;
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::size_t length = printable_length(text);
    result += length > 0 ? std::string(text.substr(0, length))
                         : fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return result;
}

std::string markup_text(std::string_view text) {
  std::string result = printable(text);
  for (const auto& [letter, entity] : {std::pair{'&', "&amp;"}, {'<', "&lt;"}, {'>', "&gt;"}, {'"', "&quot;"}}) {
    result = replaced(result, letter, entity);
  }
  return result;
}

Index text_width(std::string_view text) { return std::ssize(text) - std::ranges::count_if(text, is_continuation); }

std::string clipped(std::string_view text, Index width) {
  const Index full_width = text_width(text);
  if (full_width <= width) return std::string(text);
  const Index kept = std::max<Index>(width - 3, 0);
  return fmt::format("{}...{}", text.substr(0, offset_of_column(text, kept - kept / 2)),
                     text.substr(offset_of_column(text, full_width - kept / 2)));
}

std::vector<std::string> wrapped(std::string_view text, Index width) {
  std::vector<std::string> lines;
  while (!text.empty()) {
    std::size_t end = offset_of_column(text, width);
    if (end < text.size()) end = std::min(text.rfind(' ', end), text.size());
    if (end == text.size() && text_width(text) > width) end = std::min(text.find(' '), text.size());
    lines.push_back(clipped(text.substr(0, end), width));
    text.remove_prefix(std::min(text.find_first_not_of(' ', end), text.size()));
  }
  return lines;
}

void append_sentence(std::string& text, const std::string& more) {
  text += (text.empty() || more.empty() ? "" : " ") + more;
}

std::vector<std::string> sentences_in(const std::string& text) {
  std::vector<std::string> sentences;
  for (std::size_t start = 0; start < text.size();) {
    const std::size_t stop = std::min(text.find(". ", start), text.size());
    sentences.push_back(text.substr(start, stop + 1 - start));
    start = stop + 2;
  }
  return sentences;
}

std::string short_number(double value) {
  if (std::isnan(value)) return "NaN";
  const double magnitude = std::abs(value);
  if (magnitude >= 1e6 || (magnitude > 0 && magnitude < 1e-3)) return fmt::format("{:.1e}", value);
  return magnitude >= 100 ? fmt::format("{:.0f}", value) : fmt::format("{:.3g}", value);
}

std::string budget_figure(double used) {
  if (used > 0 && used < 0.01) return "<0.01";
  return used < 10 ? fmt::format("{:.2f}", std::ceil(100 * used) / 100) : short_number(used);
}

std::string shell_command(const std::vector<std::string>& words) {
  std::vector<std::string> quoted(words.size());
  std::ranges::transform(words, quoted.begin(), shell_word);
  return fmt::format("{}", fmt::join(quoted, " "));
}

}  // namespace attnparity

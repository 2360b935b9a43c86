#include "framework/base/core/words.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace attnparity::inline base {

std::string percentage(double fraction) {
  if (fraction == 0 || fraction == 1) return fmt::format("{:.0f}%", 100 * fraction);
  if (fraction < 1e-4) return "<0.01%";
  if (fraction > 0.999) return ">99.9%";
  return fmt::format("{:.{}f}%", 100 * fraction, fraction < 0.01 ? 2 : 1);
}

std::string with_commas(Index count) {
  std::string digits = std::to_string(count);
  for (Index end = std::ssize(digits) - 3; end > 0; end -= 3) digits.insert(end, 1, ',');
  return digits;
}

std::string counted(Index count, std::string_view noun) {
  return fmt::format("{} {}{}", with_commas(count), noun, count == 1 ? "" : "s");
}

std::string listed(const std::vector<std::string>& names) {
  constexpr Index most = 4;
  if (names.size() < 2) return names.empty() ? "" : names.front();
  const Index leading = std::min(std::ssize(names), most) - 1;
  const Index rest = std::ssize(names) - leading;
  return fmt::format("{} and {}", fmt::join(names.begin(), names.begin() + leading, ", "),
                     rest == 1 ? names.back() : fmt::format("{} more", rest));
}

double four_digits(double value) { return to_number<double>(fmt::format("{:.3e}", value)).value_or(value); }

std::string lower_case(std::string text) {
  for (char& letter : text) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return text;
}

std::string sentence(std::string text) {
  if (!text.ends_with('.')) text += '.';
  return text;
}

std::string shell_quoted(const std::string& word) {
  constexpr std::string_view plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:@%";
  if (!word.empty() && word.find_first_not_of(plain) == std::string::npos) return word;
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? R"('\'')" : std::string(1, letter);
  return quoted + '\'';
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts(1);
  for (const char letter : text) {
    if (letter == separator) {
      parts.emplace_back();
    } else if (letter != ' ' || !parts.back().empty()) {
      parts.back() += letter;
    }
  }
  for (std::string& part : parts) part.erase(part.find_last_not_of(' ') + 1);
  return parts;
}

std::vector<std::string> items_of_list(std::string_view text) {
  std::string bare = lower_case(std::string(text));
  std::erase_if(bare, [](char letter) { return std::string_view("()[]").find(letter) != std::string_view::npos; });
  return split(bare, ',');
}

}  // namespace attnparity::inline base

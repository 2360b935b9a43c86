#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "framework/base/core/index.hpp"

namespace attnparity::inline base {

/// "0%" and "100%" only when exact.
std::string percentage(double fraction);
/// "2,102".
std::string with_commas(Index count);
/// "1 layer", "2,102 layers".
std::string counted(Index count, std::string_view noun);
/// "a", "a and b", "a, b, c and 7 more".
std::string listed(const std::vector<std::string>& names);

/// `value` with four significant digits, as it is then printed.
double four_digits(double value);

/// Of ASCII letters, in any locale.
std::string lower_case(std::string text);
/// `text` with a full stop, unless it has one.
std::string sentence(std::string text);

/// `word` as a shell takes it back: in single quotes, unless it needs none.
std::string shell_quoted(const std::string& word);

/// The parts between separators, empty ones too, each without the spaces around it.
std::vector<std::string> split(std::string_view text, char separator);

/// The items of "(8, None)", "[8,none]" or "8, none", in lower case.
std::vector<std::string> items_of_list(std::string_view text);

/// Nothing unless all of `text` is one number that fits the type. It ignores the locale.
template <class Number>
std::optional<Number> to_number(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc{} && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

}  // namespace attnparity::inline base

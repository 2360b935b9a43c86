#include "framework/call/expression/tokens.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "framework/base/core/error.hpp"

namespace attnparity::inline call::expression {
namespace {

// The last two and the last three are not in the language, but the parser has advice about them.
constexpr auto double_symbols =
    std::to_array<std::string_view>({"**", "//", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||"});
constexpr std::string_view single_symbols = "+-*/%&|^~<>()[],.;=!:";

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_word_letter(char letter) {
  return is_digit(letter) || letter == '_' || (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z');
}

/// White space, a comment or a line's continuation.
std::size_t blank_length(std::string_view rest) {
  if (rest[0] == '#') return std::min(rest.find('\n'), rest.size());
  if (rest.starts_with("\\\n") || rest.starts_with("\\\r\n")) return 1;
  return std::string_view(" \t\r\n").find(rest[0]) == std::string_view::npos ? 0 : 1;
}

/// Takes in any letters that follow, so that `12ab` is one bad number.
std::size_t number_length(std::string_view rest) {
  const bool hexadecimal = rest.starts_with("0x") || rest.starts_with("0X");
  std::size_t length = 1;
  for (; length < rest.size(); ++length) {
    const char letter = rest[length];
    const bool after_exponent = !hexadecimal && (rest[length - 1] == 'e' || rest[length - 1] == 'E');
    if (!is_word_letter(letter) && letter != '.' && !(after_exponent && (letter == '+' || letter == '-'))) break;
  }
  return length;
}

Token first_token(std::string_view rest, Place place) {
  if (is_digit(rest[0]) || (rest[0] == '.' && rest.size() > 1 && is_digit(rest[1]))) {
    return {Token::Kind::number, rest.substr(0, number_length(rest)), place};
  }
  for (const std::string_view quoted : {"'inf'", "\"inf\"", "'-inf'", "\"-inf\""}) {  // As in float("-inf").
    if (rest.starts_with(quoted)) return {Token::Kind::number, rest.substr(0, quoted.size()), place};
  }
  if (is_word_letter(rest[0])) {
    return {Token::Kind::name, rest.substr(0, std::ranges::find_if_not(rest, is_word_letter) - rest.begin()), place};
  }
  if (std::ranges::count(double_symbols, rest.substr(0, 2)) > 0) return {Token::Kind::symbol, rest.substr(0, 2), place};
  if (single_symbols.find(rest[0]) != std::string_view::npos) return {Token::Kind::symbol, rest.substr(0, 1), place};
  if (rest[0] > ' ' && rest[0] <= '~') fail(place, fmt::format("unexpected character '{}'", rest[0]));
  fail(place, fmt::format("unexpected byte 0x{:02X}; only ASCII is allowed", static_cast<unsigned char>(rest[0])));
}

}  // namespace

void fail(Place place, std::string_view cause) {
  const std::string line = place.line > 1 ? fmt::format("line {}, ", place.line) : "";
  throw InputError(fmt::format("expression, {}column {}: {}", line, place.column, cause));
}

std::vector<Token> tokenize(std::string_view source) {
  if (std::ssize(source) > max_characters) {
    throw InputError(
        fmt::format("an expression may have at most {} characters, got {}", max_characters, source.size()));
  }
  std::vector<Token> tokens;
  Place place;
  while (!source.empty()) {
    std::size_t length = blank_length(source);
    if (length == 0) length = tokens.emplace_back(first_token(source, place)).text.size();
    place = source[0] == '\n' ? Place{place.line + 1, 1} : Place{place.line, place.column + static_cast<int>(length)};
    source.remove_prefix(length);
  }
  tokens.push_back({Token::Kind::end, source, place});
  return tokens;
}

}  // namespace attnparity::inline call::expression

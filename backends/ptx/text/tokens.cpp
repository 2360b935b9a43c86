#include "backends/ptx/text/tokens.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "framework/base/core/error.hpp"

namespace attnparity::ptx {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$'; }

}  // namespace

void malformed(int line, std::string_view problem) {
  throw InputError(fmt::format("line {} of the PTX: {}", line, problem));
}

bool Tokens::at_name() const { return !token_.empty() && (is_letter(token_[0]) || token_[0] == '%'); }

bool Tokens::at_number() const { return !token_.empty() && is_digit(token_[0]); }

void Tokens::unexpected(std::string_view wanted) const {
  malformed(line_, fmt::format("expected {}, got {}", wanted,
                               token_.empty() ? "the end" : fmt::format("{:?}", token_.substr(0, 60))));
}

bool Tokens::accept(std::string_view token) {
  if (token_ != token) return false;
  advance();
  return true;
}

std::string_view Tokens::next() {
  if (token_.empty()) unexpected("more");
  const std::string_view token = token_;
  advance();
  return token;
}

void Tokens::expect(std::string_view token) {
  if (!accept(token)) unexpected(fmt::format("{:?}", token));
}

std::string_view Tokens::name() {
  if (!at_name()) unexpected("a name");
  return next();
}

std::uint64_t Tokens::integer(std::uint64_t most) {
  std::string_view digits = token_;
  if (digits.ends_with('U')) digits.remove_suffix(1);
  int base = digits.starts_with('0') ? 8 : 10;
  if (digits.size() > 2 && base == 8 && std::string_view("xXbB").find(digits[1]) != std::string_view::npos) {
    base = digits[1] == 'x' || digits[1] == 'X' ? 16 : 2;
    digits.remove_prefix(2);
  }
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base);
  if (error != std::errc() || end != digits.end()) unexpected("an integer");
  if (value > most) unexpected(fmt::format("an integer of at most {}", most));
  advance();
  return value;
}

std::string_view Tokens::quoted() {
  if (!token_.starts_with('"')) unexpected("a string");
  const std::string_view token = next();
  return token.substr(1, token.size() - 2);
}

void Tokens::skip_past(std::string_view token) {
  while (!accept(token)) {
    if (token_.empty()) expect(token);
    advance();
  }
}

void Tokens::skip_braces() {
  const int opened = line_;
  expect("{");
  for (int depth = 1; depth > 0; advance()) {
    if (token_.empty()) malformed(opened, "this brace is never closed");
    depth += static_cast<int>(token_ == "{") - static_cast<int>(token_ == "}");
  }
}

void Tokens::skip_blanks() {
  while (!rest_.empty()) {
    std::size_t length = 1;
    if (rest_.starts_with("//")) {
      length = std::min(rest_.find('\n'), rest_.size());
    } else if (rest_.starts_with("/*")) {
      length = rest_.find("*/", 2);
      if (length == std::string_view::npos) malformed(line_, "this comment is never closed");
      length += 2;
      line_ += static_cast<int>(std::ranges::count(rest_.substr(0, length), '\n'));
    } else if (static_cast<unsigned char>(rest_[0]) <= ' ') {
      line_ += static_cast<int>(rest_[0] == '\n');
    } else {
      return;
    }
    rest_.remove_prefix(length);
  }
}

std::size_t Tokens::token_length() const {
  const char first = rest_[0];
  std::size_t length = 1;
  if (first == '"') {
    while (length < rest_.size() && rest_[length] != '"') length += rest_[length] == '\\' ? 2 : 1;
    if (length >= rest_.size()) malformed(line_, "this string is never closed");
    return length + 1;
  }
  if (!is_letter(first) && !is_digit(first) && first != '%' && first != '.') return 1;
  // An opcode and %tid.x keep their dots, but ".reg.b32" is two directives.
  for (; length < rest_.size(); ++length) {
    const char c = rest_[length];
    if (c == ':' && rest_.substr(length).starts_with("::")) {
      ++length;
    } else if (c == '+' || c == '-') {
      const std::string_view so_far = rest_.substr(0, length);
      const bool is_exponent = is_digit(first) && so_far.find_first_not_of("0123456789.") == length - 1 &&
                               (so_far.ends_with('e') || so_far.ends_with('E'));
      if (!is_exponent) break;
    } else if (!is_letter(c) && !is_digit(c) && (c != '.' || first == '.')) {
      break;
    }
  }
  return length;
}

void Tokens::advance() {
  skip_blanks();
  token_ = rest_.substr(0, rest_.empty() ? 0 : token_length());
  rest_.remove_prefix(token_.size());
}

}  // namespace attnparity::ptx

#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace attnparity::ptx {

/// Throws InputError.
[[noreturn]] void malformed(int line, std::string_view problem);

/// PTX as a stream of names, directives, numbers, strings and single marks. A copy is a bookmark. Every token is a
/// view of the text.
class Tokens {
 public:
  explicit Tokens(std::string_view text) : rest_(text) { advance(); }

  /// Empty at the end.
  std::string_view peek() const { return token_; }
  int line() const { return line_; }
  bool at_name() const;
  bool at_number() const;
  bool at_directive() const { return token_.starts_with('.'); }

  bool accept(std::string_view token);
  // Each of these throws InputError if something else comes.
  std::string_view next();
  void expect(std::string_view token);
  std::string_view name();
  std::uint64_t integer(std::uint64_t most = UINT64_MAX);
  std::string_view quoted();
  [[noreturn]] void unexpected(std::string_view wanted) const;

  void skip_past(std::string_view token);
  /// Passes a '{', and all up to its '}'.
  void skip_braces();

 private:
  void skip_blanks();
  std::size_t token_length() const;
  void advance();

  std::string_view rest_;
  std::string_view token_;
  int line_ = 1;
};

}  // namespace attnparity::ptx

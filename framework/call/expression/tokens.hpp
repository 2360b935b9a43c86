#pragma once

#include <string_view>
#include <vector>

#include "framework/base/core/index.hpp"

namespace attnparity::inline call::expression {

inline constexpr Index max_characters = 100'000;

/// Where something stands in an expression, counted from 1.
struct Place {
  int line = 1;
  int column = 1;
};

/// Throws InputError with the place and the cause.
[[noreturn]] void fail(Place place, std::string_view cause);

struct Token {
  enum class Kind { name, number, symbol, end };

  Kind kind;
  std::string_view text;  ///< A view of the source.
  Place place;
};

/// Splits `source` as Python would, dropping comments and line breaks. The last token is an `end`.
std::vector<Token> tokenize(std::string_view source);

}  // namespace attnparity::inline call::expression

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "framework/call/expression/tokens.hpp"

namespace attnparity::inline call::expression {

/// Brackets, calls, signs and powers inside one another. Only these make the parser recurse.
inline constexpr int max_nesting = 64;

/// One term of a parsed expression.
struct Syntax {
  enum class Kind {
    number,
    name,  ///< Its arguments are its indices: t[b][i] and t[b, i] are the same.
    call,  ///< Of an operator, as "+", or a function, without "torch.": x.abs() and torch.abs(x) are abs(x).
  };

  Kind kind;
  std::string text;
  Place place;
  std::vector<int> arguments = {};  ///< Positions of earlier terms.
  bool parenthesised = false;
};

/// The terms of `source`, each after its arguments, so that the last is the whole. A name that `name = value;` has
/// bound stands for that term. Throws InputError.
std::vector<Syntax> parse(std::string_view source);

}  // namespace attnparity::inline call::expression

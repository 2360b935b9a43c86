#pragma once

#include "backends/ptx/text/syntax.hpp"

namespace attnparity::ptx {

Operand parse_operand(Tokens& tokens);
/// One or more, between commas.
std::vector<Operand> parse_operands(Tokens& tokens);

}  // namespace attnparity::ptx

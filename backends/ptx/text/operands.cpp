#include "backends/ptx/text/operands.hpp"

#include <bit>
#include <charconv>
#include <utility>

#include "framework/base/core/words.hpp"

namespace attnparity::ptx {
namespace {

using Kind = Operand::Kind;

Operand number_of(Kind kind, std::uint64_t bits) {
  Operand number;
  number.kind = kind;
  number.bits = bits;
  return number;
}

Operand parse_number(Tokens& tokens) {
  const std::string_view text = tokens.peek();
  if (!tokens.at_number()) tokens.unexpected("an operand");
  const int form = text.size() > 2 && text[0] == '0' ? text[1] | 0x20 : 0;
  if (form == 'f' || form == 'd') {
    std::uint64_t bits = 0;
    const std::size_t length = form == 'f' ? 10 : 18;
    if (text.size() != length || std::from_chars(text.begin() + 2, text.end(), bits, 16).ptr != text.end()) {
      tokens.unexpected("0f and 8 hexadecimal digits, or 0d and 16");
    }
    tokens.next();
    return number_of(form == 'f' ? Kind::float32 : Kind::float64, bits);
  }
  if (form == 'x' || text.find_first_of(".eE") == std::string_view::npos) {
    return number_of(Kind::integer, tokens.integer());
  }
  const std::optional<double> value = to_number<double>(text);
  if (!value) tokens.unexpected("a number");
  tokens.next();
  return number_of(Kind::float64, std::bit_cast<std::uint64_t>(*value));
}

Operand parse_signed_number(Tokens& tokens) {
  const bool is_negative = tokens.accept("-");
  Operand number = parse_number(tokens);
  if (!is_negative) return number;
  if (number.kind == Kind::integer) return number_of(Kind::integer, -number.bits);
  return number_of(number.kind, number.bits ^ std::uint64_t{1} << (number.kind == Kind::float32 ? 31 : 63));
}

std::uint64_t times_factors(std::uint64_t product, Tokens& tokens) {
  while (tokens.accept("*")) product *= tokens.integer();
  return product;
}

/// A name or a number, plus any products of integers.
Operand parse_sum(Tokens& tokens) {
  Operand sum;
  sum.is_negated = tokens.accept("!");
  if (sum.is_negated || tokens.at_name()) {
    sum.name = tokens.name();
    if (sum.name == "generic" && tokens.accept("(")) {
      sum.kind = Kind::generic;
      sum.name = tokens.name();
      tokens.expect(")");
    }
  } else {
    sum = parse_signed_number(tokens);
    if (sum.kind != Kind::integer) return sum;
    sum.bits = times_factors(sum.bits, tokens);
  }
  while (tokens.accept("+") || tokens.peek() == "-") {
    const bool is_negative = tokens.accept("-");
    const std::uint64_t term = times_factors(tokens.integer(), tokens);
    sum.bits += is_negative ? -term : term;
  }
  return sum;
}

Operand parse_list(Tokens& tokens, std::string_view closing) {
  Operand list = number_of(Kind::list, 0);
  if (tokens.accept(closing)) return list;
  do {
    list.parts.push_back(parse_sum(tokens));
  } while (tokens.accept(","));
  tokens.expect(closing);
  return list;
}

}  // namespace

Operand parse_operand(Tokens& tokens) {
  if (tokens.accept("{")) return parse_list(tokens, "}");
  if (tokens.accept("(")) return parse_list(tokens, ")");
  if (tokens.accept("[")) {
    Operand address = parse_sum(tokens);
    address.kind = Kind::address;
    while (tokens.accept(",")) {  // A texture's coordinates.
      address.parts.push_back(tokens.accept("{") ? parse_list(tokens, "}") : parse_sum(tokens));
    }
    tokens.expect("]");
    return address;
  }
  Operand first = parse_sum(tokens);
  if (!tokens.accept("|")) return first;
  Operand pair = number_of(Kind::list, 0);
  pair.parts = {std::move(first), parse_sum(tokens)};
  return pair;
}

std::vector<Operand> parse_operands(Tokens& tokens) {
  std::vector<Operand> operands;
  do {
    operands.push_back(parse_operand(tokens));
  } while (tokens.accept(","));
  return operands;
}

std::uint64_t literal_bits(const Operand& number, Type type, int line) {
  if (number.kind == Kind::integer && type == pred) return number.bits != 0 ? UINT32_MAX : 0;
  if (number.kind == Kind::integer && type != f32 && type != f64) return number.bits;
  if (number.kind == Kind::float32 && type.bits == 32) return number.bits;
  if (number.kind == Kind::float64 && type.bits == 64) return number.bits;
  if (number.kind == Kind::float32 && type == f64) {
    return std::bit_cast<std::uint64_t>(double{std::bit_cast<float>(static_cast<std::uint32_t>(number.bits))});
  }
  if (number.kind == Kind::float64 && type == f32) {
    return std::bit_cast<std::uint32_t>(static_cast<float>(std::bit_cast<double>(number.bits)));
  }
  malformed(line, "an operand is not of the instruction's type");
}

}  // namespace attnparity::ptx

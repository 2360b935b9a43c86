#include "framework/call/expression/syntax.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

namespace attnparity::inline call::expression {
namespace {

constexpr int comparison_level = 1;

/// How tightly Python binds a binary operator; 0 for any other token. `**` is parsed with the signs.
int binding_level(const Token& token) {
  static const std::map<std::string_view, int> levels{{"<", 1}, {"<=", 1}, {">", 1}, {">=", 1}, {"==", 1}, {"!=", 1},
                                                      {"|", 2}, {"^", 3},  {"&", 4}, {"<<", 5}, {">>", 5}, {"+", 6},
                                                      {"-", 6}, {"*", 7},  {"/", 7}, {"//", 7}, {"%", 7}};
  const auto found = levels.find(token.text);
  return found == levels.end() ? 0 : found->second;
}

/// What to write instead of something that torch refuses on tensors, or that comes from another language.
std::string_view advice(const Token& token) {
  static const std::map<std::string_view, std::string_view> instead{
      {"and", "write (x) & (y), with the parentheses"},
      {"&&", "write (x) & (y), with the parentheses"},
      {"or", "write (x) | (y), with the parentheses"},
      {"||", "write (x) | (y), with the parentheses"},
      {"not", "write ~(x)"},
      {"!", "write ~(x)"},
      {"if", "write torch.where(condition, x, y)"},
      {"in", "write (x == 1) | (x == 2)"},
      {"lambda", "give only the function's result, in terms of b, h, q_idx and kv_idx"},
      {"def", "give only the function's result, in terms of b, h, q_idx and kv_idx"},
      {"=", "compare with ==, and pass arguments by position"},
      {":", "give one index for each axis, and no slices"}};
  const auto found = instead.find(token.text);
  return found == instead.end() ? "" : found->second;
}

class Parser {
 public:
  explicit Parser(std::string_view source) : tokens_(tokenize(source)) {}

  std::vector<Syntax> parse() && {
    while (at("=", 1) && peek().kind == Token::Kind::name) bind();
    accept("return");
    const int whole = binary(comparison_level);
    if (whole + 1 != std::ssize(terms_)) add({Syntax::Kind::call, "()", terms_[whole].place, {whole}});
    if (peek().kind != Token::Kind::end) unexpected("an operator");
    return std::move(terms_);
  }

 private:
  void bind() {
    const std::string name(take().text);
    const std::size_t sign = next_++;
    const int value = binary(comparison_level);
    if (!accept(";")) {
      if (peek().kind == Token::Kind::end) next_ = sign;  // It was meant as a comparison.
      unexpected("';'");
    }
    terms_[value].parenthesised = true;
    bound_[name] = value;
  }

  /// Operands joined by operators that bind at `lowest_level` or tighter.
  int binary(int lowest_level) {
    int left = signed_power();
    for (int level = binding_level(peek()); level >= lowest_level; level = binding_level(peek())) {
      const Token symbol = take();
      const int right = binary(level + 1);
      left = call(symbol, {left, right});
      if (level == comparison_level && binding_level(peek()) == comparison_level) {
        fail(peek().place,
             "comparisons cannot be chained, as torch cannot chain them. & and | bind tighter than a comparison, so "
             "put each in parentheses: (x <= y) & (y < z)");
      }
    }
    return left;
  }

  /// As in Python, -x ** y is -(x ** y), and x ** -y ** z is x ** (-(y ** z)).
  int signed_power() {
    if (depth_++ > max_nesting) fail(peek().place, fmt::format("nested more than {} deep", max_nesting));
    int term = 0;
    if (at("-") || at("+") || at("~")) {
      const Token sign = take();
      term = call(sign, {signed_power()});
    } else {
      term = with_methods(atom());
      if (at("**")) {
        const Token power = take();
        term = call(power, {term, signed_power()});
      }
    }
    --depth_;
    return term;
  }

  int with_methods(int term) {
    while (accept(".")) {
      if (peek().kind != Token::Kind::name) unexpected("a method's name");
      const Token method = take();
      expect("(");
      term = call(method, list({term}, ")"));
    }
    if (at("[")) fail(peek().place, "only a tensor's name can be indexed");
    return term;
  }

  int atom() {
    if (accept("(")) {
      const int inner = binary(comparison_level);
      expect(")");
      terms_[inner].parenthesised = true;
      return inner;
    }
    if (peek().kind == Token::Kind::name && advice(peek()).empty()) return name_or_call();
    if (peek().kind != Token::Kind::number) unexpected("a value");
    const Token number = take();
    return add({Syntax::Kind::number, std::string(number.text), number.place});
  }

  int name_or_call() {
    if (at("torch") && at(".", 1) && peek(2).kind == Token::Kind::name && at("(", 3)) next_ += 2;
    const Token first = take();
    if (accept("(")) return call(first, list({}, ")"));
    if (const auto found = bound_.find(first.text); found != bound_.end()) return found->second;
    Syntax name{Syntax::Kind::name, std::string(first.text), first.place};
    for (; at(".") && peek(1).kind == Token::Kind::name && !at("(", 2); next_ += 2) {
      name.text += fmt::format(".{}", peek(1).text);
    }
    while (accept("[")) {
      if (at("]")) unexpected("an index");
      name.arguments = list(std::move(name.arguments), "]");
    }
    return add(std::move(name));
  }

  /// Adds comma-separated expressions to `items`, up to and including `closer`.
  std::vector<int> list(std::vector<int> items, std::string_view closer) {
    while (!at(closer)) {
      items.push_back(binary(comparison_level));
      if (!accept(",")) break;
    }
    expect(closer);
    return items;
  }

  int call(const Token& function, std::vector<int> arguments) {
    return add({Syntax::Kind::call, std::string(function.text), function.place, std::move(arguments)});
  }
  int add(Syntax term) {
    terms_.push_back(std::move(term));
    return static_cast<int>(terms_.size()) - 1;
  }

  const Token& peek(std::size_t ahead = 0) const { return tokens_[std::min(next_ + ahead, tokens_.size() - 1)]; }
  bool at(std::string_view text, std::size_t ahead = 0) const { return peek(ahead).text == text; }
  Token take() { return tokens_[next_++]; }
  bool accept(std::string_view text) {
    if (!at(text)) return false;
    ++next_;
    return true;
  }
  void expect(std::string_view text) {
    if (!accept(text)) unexpected(fmt::format("'{}'", text));
  }

  [[noreturn]] void unexpected(std::string_view wanted) const {
    const Token& token = peek();
    if (token.kind == Token::Kind::end) fail(token.place, fmt::format("expected {}, but the expression ends", wanted));
    if (advice(token).empty()) fail(token.place, fmt::format("expected {}, got '{}'", wanted, token.text));
    fail(token.place, fmt::format("'{}' cannot be used in an expression: {}", token.text, advice(token)));
  }

  std::vector<Token> tokens_;
  std::size_t next_ = 0;
  int depth_ = 0;
  std::vector<Syntax> terms_;
  std::map<std::string, int, std::less<>> bound_;
};

}  // namespace

std::vector<Syntax> parse(std::string_view source) { return Parser(source).parse(); }

}  // namespace attnparity::inline call::expression

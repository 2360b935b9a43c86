#include "backends/ptx/text/syntax.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <utility>

#include "backends/ptx/text/operands.hpp"
#include "framework/call/backend/backend.hpp"

namespace attnparity::ptx {
namespace {

constexpr std::uint64_t most_variable_bytes = std::uint64_t{1} << 30;
constexpr int deepest_nesting = 64;

std::optional<Space> space_named(std::string_view directive) {
  static const std::map<std::string_view, Space> spaces{{".reg", Space::registers},   {".shared", Space::shared},
                                                        {".local", Space::local},     {".const", Space::constant},
                                                        {".param", Space::parameter}, {".global", Space::global}};
  const auto found = spaces.find(directive);
  return found == spaces.end() ? std::nullopt : std::optional(found->second);
}

/// The space, and all up to the first name. `size_bytes` is that of one element.
Declaration parse_specifiers(Tokens& tokens) {
  Declaration declaration;
  declaration.line = tokens.line();
  if (!space_named(tokens.peek())) tokens.unexpected("a declaration");
  declaration.space = *space_named(tokens.next());
  std::uint64_t elements = 1;
  bool of_pointee = false;
  while (tokens.at_directive()) {
    const std::string_view word = tokens.next().substr(1);
    if (word == "align") {
      const std::uint64_t alignment = tokens.integer(1 << 16);
      if (!std::has_single_bit(alignment)) malformed(declaration.line, "an alignment must be a power of two");
      if (!of_pointee) declaration.alignment_bytes = alignment;
    }
    if (word == "attribute") tokens.skip_past(")");
    if (word == "v2" || word == "v4") elements = word[1] - '0';
    if (type_named(word)) declaration.type = type_named(word);
    of_pointee = of_pointee || word == "ptr";
  }
  if (declaration.type) declaration.size_bytes = elements * declaration.type->bits / 8;
  if (elements > 1 && declaration.space == Space::registers) declaration.type.reset();
  declaration.alignment_bytes = std::max(declaration.alignment_bytes, declaration.size_bytes);
  return declaration;
}

Declaration parse_declarator(Tokens& tokens, Declaration declaration) {
  declaration.name = tokens.name();
  if (tokens.accept("<")) {
    declaration.register_count = tokens.integer(INT32_MAX);
    tokens.expect(">");
  }
  const std::uint64_t element_bytes = declaration.size_bytes;
  while (tokens.accept("[")) {
    declaration.size_bytes *= tokens.peek() == "]" ? 0 : tokens.integer(most_variable_bytes);
    if (declaration.size_bytes > most_variable_bytes) malformed(declaration.line, "a variable may have 1 GiB at most");
    tokens.expect("]");
  }
  if (!tokens.accept("=")) return declaration;
  const Operand value = parse_operand(tokens);
  declaration.initialiser = value.kind == Operand::Kind::list ? value.parts : std::vector{value};
  const std::uint64_t given_bytes = element_bytes * declaration.initialiser.size();
  if (declaration.size_bytes == 0) declaration.size_bytes = given_bytes;
  if (given_bytes > declaration.size_bytes) malformed(declaration.line, "an initialiser is longer than its variable");
  return declaration;
}

template <class List>
void parse_declarations(Tokens& tokens, bool is_extern, List& list) {
  Declaration specifiers = parse_specifiers(tokens);
  specifiers.is_extern = is_extern;
  do {
    list.emplace_back(parse_declarator(tokens, specifiers));
  } while (tokens.accept(","));
  tokens.expect(";");
}

std::vector<Declaration> parse_parameters(Tokens& tokens) {
  std::vector<Declaration> parameters;
  if (!tokens.accept("(") || tokens.accept(")")) return parameters;
  do {
    parameters.push_back(parse_declarator(tokens, parse_specifiers(tokens)));
  } while (tokens.accept(","));
  tokens.expect(")");
  return parameters;
}

void parse_performance_directive(Tokens& tokens, Function& function) {
  const std::string_view directive = tokens.next();
  if (directive == ".pragma") return tokens.skip_past(";");
  std::array<std::int64_t, 3> threads{1, 1, 1};
  for (std::int64_t& extent : threads) {
    if (tokens.at_number()) extent = static_cast<std::int64_t>(tokens.integer(1 << 16));
    if (!tokens.accept(",")) break;
  }
  if (directive == ".reqntid") function.required_threads = threads;
  if (directive == ".reqntid" || directive == ".maxntid") {
    function.most_threads = std::min<std::uint64_t>(function.most_threads, threads[0] * threads[1] * threads[2]);
  }
}

void parse_function(Tokens& tokens, File& file) {
  Function function;
  function.is_kernel = tokens.next() == ".entry";
  function.results = parse_parameters(tokens);
  const int line = tokens.line();
  const std::string_view name = tokens.name();
  function.parameters = parse_parameters(tokens);
  while (tokens.at_directive()) parse_performance_directive(tokens, function);
  if (!tokens.accept(";")) {
    function.body = tokens;
    tokens.skip_braces();
  }
  Function& known = file.functions[name];
  if (known.body && function.body) malformed(line, fmt::format("{} is defined twice", name));
  if (!known.body) known = std::move(function);
}

void parse_header(Tokens& tokens) {
  tokens.expect(".version");
  tokens.next();
  tokens.expect(".target");
  const std::string_view target = tokens.peek();
  int number = 0;
  if (!target.starts_with("sm_") || std::from_chars(target.begin() + 3, target.end(), number).ec != std::errc()) {
    tokens.unexpected("a target such as sm_80");
  }
  if (number > 80) throw Unsupported(fmt::format("the PTX is for {}, and only sm_80 is emulated", target));
  do {
    tokens.next();
  } while (tokens.accept(","));
  tokens.expect(".address_size");
  tokens.expect("64");
}

Position parse_position(Tokens& tokens) {
  const auto number = [&] { return static_cast<int>(tokens.integer(INT32_MAX)); };
  return {number(), number(), number()};
}

Loc parse_loc(Tokens& tokens) {
  Loc loc{parse_position(tokens), std::nullopt};
  while (tokens.accept(",")) {
    if (tokens.name() == "inlined_at") {
      loc.inlined_at = parse_position(tokens);
    } else {
      parse_operand(tokens);
    }
  }
  return loc;
}

void parse_label_or_operation(Tokens& tokens, Body& body) {
  Operation operation;
  operation.line = tokens.line();
  if (tokens.accept("@")) operation.guard = parse_operand(tokens);
  if (!tokens.at_name()) tokens.unexpected("an instruction");
  const std::string_view word = tokens.next();
  if (!operation.guard && tokens.accept(":")) {
    Label label{word, {}};
    if (tokens.accept(".branchtargets")) {
      label.targets = parse_operands(tokens);
      tokens.expect(";");
    }
    body.statements.emplace_back(std::move(label));
    return;
  }
  operation.opcode = word;
  while (tokens.at_directive()) operation.opcode += tokens.next();
  if (tokens.peek() != ";") operation.operands = parse_operands(tokens);
  tokens.expect(";");
  body.statements.emplace_back(std::move(operation));
}

Body parse_braces(Tokens& tokens, int depth) {
  if (depth > deepest_nesting) malformed(tokens.line(), fmt::format("braces may nest {} deep", deepest_nesting));
  Body body;
  tokens.expect("{");
  while (!tokens.accept("}")) {
    if (tokens.peek() == "{") {
      body.statements.emplace_back(parse_braces(tokens, depth + 1));
    } else if (tokens.accept(".loc")) {
      body.statements.emplace_back(parse_loc(tokens));
    } else if (tokens.accept(".pragma") || tokens.accept(".callprototype") || tokens.accept(".calltargets")) {
      tokens.skip_past(";");
    } else if (tokens.at_directive()) {
      parse_declarations(tokens, tokens.accept(".extern"), body.statements);
    } else if (!tokens.accept(";")) {
      parse_label_or_operation(tokens, body);
    }
  }
  return body;
}

}  // namespace

std::optional<Type> type_named(std::string_view name) {
  using enum Type::Kind;
  static const auto types = [] {
    std::map<std::string, Type, std::less<>> all{{"pred", pred},
                                                 {"f16", {ieee, 16}},
                                                 {"f16x2", {ieee, 32, true}},
                                                 {"bf16", {bfloat, 16}},
                                                 {"bf16x2", {bfloat, 32, true}},
                                                 {"tf32", {tf32, 32}},
                                                 {"f32", f32},
                                                 {"f64", f64}};
    for (const auto& [letter, kind] : {std::pair{'b', untyped}, {'u', unsigned_integer}, {'s', signed_integer}}) {
      for (const int bits : {8, 16, 32, 64}) all[letter + std::to_string(bits)] = {kind, bits};
    }
    return all;
  }();
  const auto found = types.find(name);
  return found == types.end() ? std::nullopt : std::optional(found->second);
}

File parse_file(std::string_view text) {
  Tokens tokens(text);
  parse_header(tokens);
  File file;
  while (!tokens.peek().empty()) {
    if (tokens.accept(".file")) {
      const auto number = static_cast<int>(tokens.integer(INT32_MAX));
      file.source_files[number] = tokens.quoted();
      while (tokens.accept(",")) tokens.integer();
    } else if (tokens.accept(".section")) {
      while (tokens.peek() != "{") tokens.next();
      tokens.skip_braces();
    } else if (tokens.accept(".pragma") || tokens.accept(".alias")) {
      tokens.skip_past(";");
    } else if (!tokens.accept(".visible") && !tokens.accept(".weak") && !tokens.accept(".common")) {
      const bool is_extern = tokens.accept(".extern");
      if (tokens.peek() == ".entry" || tokens.peek() == ".func") {
        parse_function(tokens, file);
      } else {
        parse_declarations(tokens, is_extern, file.variables);
      }
    }
  }
  return file;
}

Body parse_body(Tokens tokens) { return parse_braces(tokens, 1); }

}  // namespace attnparity::ptx

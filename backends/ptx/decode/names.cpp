#include "backends/ptx/decode/names.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

namespace attnparity::ptx {
namespace {

[[noreturn]] void refuse(const Declaration& declaration) {
  throw Unsupported(fmt::format("the emulated sm_80 lacks the type or space of {}, at line {} of the PTX",
                                declaration.name, declaration.line));
}

}  // namespace

Names::Names(const File& file, const Variables& variables, Builder& builder, Program& program)
    : variables_(variables), builder_(builder), program_(program), dynamic_shared_(builder.late_constant()) {
  for (const Declaration& variable : file.variables) file_scope_[variable.name] = &variable;
  for (const auto& [name, function] : file.functions) file_scope_[name] = nullptr;
  dynamic_layout_.alignment_bytes = 16;
}

void Names::open(bool is_function) {
  scopes_.push_back({is_function, scopes_.empty() ? 0 : scopes_.back().local_bytes});
}

void Names::close() { scopes_.pop_back(); }

Value Names::new_register(const Declaration& declaration) {
  if (!declaration.type) refuse(declaration);
  Value value = builder_.new_register(declaration.type->bits == 64);
  value.is_predicate = declaration.type == pred;
  return value;
}

Symbol Names::shared_symbol(const Declaration& declaration) {
  if (declaration.is_extern) {
    dynamic_layout_.alignment_bytes = std::max(dynamic_layout_.alignment_bytes, declaration.alignment_bytes);
    return {Space::shared, dynamic_shared_};
  }
  const auto [offset, is_new] = shared_offsets_.try_emplace(&declaration);
  if (is_new) {
    // Kernels read arrays by 16 bytes without asking for that alignment. Only ptxas knows its own order of variables.
    std::size_t& used_bytes = program_.signature.static_shared_bytes;
    if (declaration.size_bytes >= 16) used_bytes += -used_bytes % 16;
    offset->second = place(declaration, used_bytes);
  }
  if (program_.signature.static_shared_bytes > a100::most_shared_bytes) {
    malformed(declaration.line, fmt::format("a block may have {} bytes of shared memory", a100::most_shared_bytes));
  }
  return {Space::shared, builder_.constant(offset->second)};
}

void Names::declare(const Declaration& declaration) {
  constexpr std::size_t most_local_bytes = std::size_t{512} << 10;
  Scope& scope = scopes_.back();
  if (declaration.space == Space::registers && declaration.register_count > 0) {
    scope.numbered[declaration.name] = &declaration;
  } else if (declaration.space == Space::registers) {
    bind(declaration.name, new_register(declaration));
  } else if (!declaration.type || declaration.space == Space::global || declaration.space == Space::constant) {
    refuse(declaration);
  } else if (declaration.space == Space::shared) {
    bind(declaration.name, shared_symbol(declaration));
  } else {  // A call's parameters lie in local memory too.
    bind(declaration.name, Symbol{Space::local, builder_.constant(place(declaration, scope.local_bytes))});
    if (scope.local_bytes > most_local_bytes) malformed(declaration.line, "a thread may have 512 KiB of local memory");
    program_.signature.local_bytes = std::max(program_.signature.local_bytes, scope.local_bytes);
  }
}

void Names::declare_kernel_parameter(const Declaration& declaration) {
  constexpr std::size_t most_parameter_bytes = 32764;
  if (!declaration.type) refuse(declaration);
  Signature& signature = program_.signature;
  signature.parameters.push_back({place(declaration, signature.parameter_bytes), declaration.size_bytes});
  if (signature.parameter_bytes > most_parameter_bytes) {
    malformed(declaration.line, fmt::format("a kernel may have {} bytes of parameters", most_parameter_bytes));
  }
  bind(declaration.name, Symbol{Space::parameter, builder_.constant(signature.parameters.back().offset_bytes)});
}

std::optional<Meaning> Names::find_in(Scope& scope, std::string_view name) {
  if (const auto found = scope.meanings.find(name); found != scope.meanings.end()) return found->second;
  const std::size_t digits = name.find_last_not_of("0123456789") + 1;
  const auto range = scope.numbered.find(name.substr(0, digits));
  std::uint64_t number = 0;
  if (range == scope.numbered.end() || std::from_chars(name.begin() + digits, name.end(), number).ec != std::errc() ||
      number >= range->second->register_count) {
    return std::nullopt;
  }
  return scope.meanings[name] = new_register(*range->second);
}

std::optional<Meaning> Names::find(std::string_view name) {
  for (std::size_t depth = scopes_.size(); depth-- > 0;) {
    if (const auto meaning = find_in(scopes_[depth], name)) return meaning;
    if (scopes_[depth].is_function) break;
  }
  if (const auto* variable = variables_.find(name))
    return Symbol{variable->space, builder_.constant(variable->address)};
  const auto declared = file_scope_.find(name);
  if (declared == file_scope_.end()) return std::nullopt;
  if (declared->second == nullptr) throw Lacking{"the address of a function"};
  if (declared->second->space != Space::shared) throw Lacking{fmt::format("the variable {} of another file", name)};
  return shared_symbol(*declared->second);
}

void Names::finish() {
  std::size_t used_bytes = program_.signature.static_shared_bytes;
  program_.dynamic_shared_offset_bytes = place(dynamic_layout_, used_bytes);
  builder_.settle(dynamic_shared_, static_cast<std::uint32_t>(program_.dynamic_shared_offset_bytes));
}

}  // namespace attnparity::ptx

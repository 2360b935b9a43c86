#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "backends/ptx/decode/builder.hpp"
#include "backends/ptx/variables.hpp"

namespace attnparity::ptx {

/// The machine lacks something that the kernel uses. An empty name stands for the instruction that is being decoded.
struct Lacking {
  std::string name;
};

/// A variable's place.
struct Symbol {
  Space space;
  Value address;  ///< In that space.
};

struct JumpTarget {
  Builder::Target target;
  const Label* label;
};

using Meaning = std::variant<Value, Symbol, JumpTarget>;

/// What the names in a kernel stand for. It gives each variable its place, in the program's signature.
class Names {
 public:
  Names(const File& file, const Variables& variables, Builder& builder, Program& program);

  /// A function's outermost scope hides its caller's.
  void open(bool is_function);
  /// Frees the scope's local memory.
  void close();
  /// It must outlive this.
  void declare(const Declaration& declaration);
  void bind(std::string_view name, const Meaning& meaning) { scopes_.back().meanings.insert_or_assign(name, meaning); }
  void declare_kernel_parameter(const Declaration& declaration);
  std::optional<Meaning> find(std::string_view name);

  /// Puts dynamic shared memory after the static.
  void finish();

 private:
  struct Scope {
    bool is_function;
    std::size_t local_bytes;  ///< In use, with those of the scopes around it.
    std::unordered_map<std::string_view, Meaning> meanings{};
    std::unordered_map<std::string_view, const Declaration*> numbered{};  ///< %r<N>, by "%r".
  };

  std::optional<Meaning> find_in(Scope& scope, std::string_view name);
  Value new_register(const Declaration& declaration);
  Symbol shared_symbol(const Declaration& declaration);

  const Variables& variables_;
  Builder& builder_;
  Program& program_;
  std::vector<Scope> scopes_;
  std::map<std::string_view, const Declaration*> file_scope_;
  std::map<const Declaration*, std::size_t> shared_offsets_;
  Value dynamic_shared_;
  Declaration dynamic_layout_;
};

}  // namespace attnparity::ptx

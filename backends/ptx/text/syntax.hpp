#pragma once

// A PTX file as it is written. Every name is a view of the text, which must outlive these.

#include <array>
#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "backends/a100.hpp"
#include "backends/ptx/text/tokens.hpp"

namespace attnparity::ptx {

enum class Space : std::uint8_t { shared, local, constant, parameter, global, generic, registers };

struct Type {
  enum class Kind : std::uint8_t { predicate, untyped, unsigned_integer, signed_integer, ieee, bfloat, tf32 };

  Kind kind = Kind::untyped;
  int bits = 32;         ///< In all.
  bool is_pair = false;  ///< f16x2 or bf16x2.

  bool is_float() const { return kind >= Kind::ieee; }
  bool is_signed() const { return kind == Kind::signed_integer; }
  bool is_half() const { return is_pair || (is_float() && bits == 16); }
  bool operator==(const Type&) const = default;
};

inline constexpr Type pred{Type::Kind::predicate};
inline constexpr Type b32{Type::Kind::untyped, 32};
inline constexpr Type b64{Type::Kind::untyped, 64};
inline constexpr Type f16{Type::Kind::ieee, 16};
inline constexpr Type f32{Type::Kind::ieee, 32};
inline constexpr Type f64{Type::Kind::ieee, 64};

/// Of "u32" and the like, without the dot.
std::optional<Type> type_named(std::string_view name);

struct Operand {
  enum class Kind : std::uint8_t {
    name,     ///< With `bits` added to it.
    integer,  ///< This and the next two are `bits`.
    float32,
    float64,
    address,  ///< [name + bits], where the name may be empty.
    list,     ///< {a, b}, (a, b) or a|b.
    generic,  ///< generic(name) + bits, in an initialiser.
  };

  Kind kind = Kind::name;
  bool is_negated = false;  ///< !name
  std::string_view name;
  std::uint64_t bits = 0;
  std::vector<Operand> parts;
};

/// The bits of a number as a value of `type`. Throws InputError if it is none.
std::uint64_t literal_bits(const Operand& number, Type type, int line);

struct Declaration {
  Space space = Space::registers;
  std::optional<Type> type;  ///< None for one that the machine lacks.
  std::string_view name;
  std::uint64_t size_bytes = 0;
  std::uint64_t alignment_bytes = 1;
  std::uint64_t register_count = 0;  ///< N, of %r<N>.
  bool is_extern = false;
  std::vector<Operand> initialiser;
  int line = 0;
};

struct Operation {
  std::optional<Operand> guard;
  std::string opcode;
  std::vector<Operand> operands;
  int line = 0;
};

struct Label {
  std::string_view name;
  std::vector<Operand> targets;  ///< Of .branchtargets.
};

struct Position {
  int file = 0;
  int line = 0;
  int column = 0;

  auto operator<=>(const Position&) const = default;
};

struct Loc {
  Position position;
  std::optional<Position> inlined_at;
};

struct Body {
  std::vector<std::variant<Operation, Loc, Label, Declaration, Body>> statements;
};

struct Function {
  bool is_kernel = false;
  std::vector<Declaration> results;
  std::vector<Declaration> parameters;
  std::uint64_t most_threads = a100::most_threads;
  std::optional<std::array<std::int64_t, 3>> required_threads;
  std::optional<Tokens> body;  ///< Read on demand: a library's file holds many kernels that are never launched.
};

struct File {
  std::map<std::string_view, Function> functions;
  std::vector<Declaration> variables;
  std::map<int, std::string_view> source_files;
};

/// Throws InputError, or Unsupported for another target.
File parse_file(std::string_view text);
Body parse_body(Tokens tokens);

}  // namespace attnparity::ptx

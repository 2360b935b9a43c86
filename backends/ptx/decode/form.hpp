#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "backends/ptx/decode/builder.hpp"
#include "backends/ptx/decode/names.hpp"

namespace attnparity::ptx {

/// What an instruction needs of the function around it.
class Enclosing {
 public:
  virtual ~Enclosing() = default;
  /// Decodes the callee in place, with its results and parameters at those of the caller.
  virtual void call(std::string_view callee, const std::vector<Symbol>& results,
                    const std::vector<Symbol>& arguments) = 0;
  virtual void leave_function() = 0;

  Value carry;  ///< The flag of add.cc and its kin.
};

/// A memory operand: `base + offset`.
struct Reference {
  Space space;
  Value base;  ///< Always wide.
  std::int64_t offset;
};

/// One instruction of the PTX, while it is decoded. An entry of the table takes the modifiers and operands that it
/// knows. If any is left over, the machine lacks the form: nothing is ignored unseen.
class Form {
 public:
  Form(const Operation& operation, Builder& output, Names& names, Enclosing& around);

  Builder& builder;
  Enclosing& enclosing;

  std::string_view name() const { return name_; }
  /// Whether the last type among the modifiers is a floating-point one.
  bool is_float() const;

  bool take(std::string_view modifier);
  /// Takes one of them, and returns it; empty if none is there.
  std::string_view take_one_of(std::initializer_list<std::string_view> modifiers);
  /// The same, but one must be there.
  std::string_view need_one_of(std::initializer_list<std::string_view> modifiers);
  void need(std::string_view modifier) { need_one_of({modifier}); }
  /// The first type that is still there.
  Type take_type();
  /// Generic, if none is named.
  Space take_space();
  /// Throws Lacking unless the condition holds.
  static void only_if(bool condition);
  [[noreturn]] void reject(std::string_view problem) const { malformed(operation_.line, problem); }

  std::size_t operand_count() const { return operation_.operands.size(); }
  const Operand& operand(std::size_t index);
  /// Those of a list; any other operand is a list of one. There must be `count`, unless that is 0.
  std::vector<const Operand*> parts(std::size_t index, std::size_t count = 0);

  /// It is wide just if the type is.
  Value read(const Operand& source, Type type);
  Value read(std::size_t index, Type type) { return read(operand(index), type); }
  /// A 32-bit register.
  RowIndex row_to_write(const Operand& target);
  /// A 64-bit register takes a narrower value too, extended as `type` says.
  void write(const Operand& target, Value value, Type type = b32);
  void write(Value value, Type type = b32) { write(operand(0), value, type); }
  std::uint64_t integer(std::size_t index);
  Reference reference(std::size_t index, Space space);
  template <class Kind>
  Kind meaning_of(const Operand& named) {
    const Meaning found = meaning(named);
    if (!std::holds_alternative<Kind>(found)) reject(std::string(named.name) + " cannot stand here");
    return std::get<Kind>(found);
  }
  std::optional<Symbol> symbol(const Operand& named);
  bool is_predicate(const Operand& named) { return !named.name.empty() && meaning_of<Value>(named).is_predicate; }

  Value compute(const Lanewise& operation, std::initializer_list<Value> arguments) {
    return builder.compute(operation, arguments);
  }
  Value constant(std::uint64_t bits) { return builder.constant(bits); }

  /// Makes the guard apply to all that is emitted.
  void begin(Site site);
  /// Branches past what follows where the guard is false, which then needs no guard.
  void skip_unless_guarded(Builder::Target past);
  /// Throws Lacking if a modifier or an operand was not taken.
  void end() const;

 private:
  Meaning meaning(const Operand& named);
  Value read_name(const Operand& source, Type type);

  const Operation& operation_;
  Names& names_;
  std::string_view name_;
  std::vector<std::string_view> modifiers_;
  std::size_t operands_taken_ = 0;
  Site site_ = 0;
  Value guard_;
};

}  // namespace attnparity::ptx

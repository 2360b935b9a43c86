#include "backends/ptx/decode/form.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backends/ptx/instructions/integers.hpp"
#include "backends/ptx/instructions/special_registers.hpp"

namespace attnparity::ptx {

Form::Form(const Operation& operation, Builder& output, Names& names, Enclosing& around)
    : builder(output), enclosing(around), operation_(operation), names_(names) {
  std::string_view rest = operation.opcode;
  for (std::size_t dot = rest.rfind('.'); dot != std::string_view::npos; dot = rest.rfind('.')) {
    modifiers_.push_back(rest.substr(dot + 1));
    rest = rest.substr(0, dot);
  }
  std::ranges::reverse(modifiers_);
  name_ = rest;
}

bool Form::is_float() const {
  const auto last = std::find_if(modifiers_.rbegin(), modifiers_.rend(), type_named);
  return last != modifiers_.rend() && type_named(*last)->is_float();
}

bool Form::take(std::string_view modifier) {
  const auto found = std::ranges::find(modifiers_, modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

std::string_view Form::take_one_of(std::initializer_list<std::string_view> modifiers) {
  const auto found = std::ranges::find_first_of(modifiers_, modifiers);
  if (found == modifiers_.end()) return {};
  const std::string_view modifier = *found;
  modifiers_.erase(found);
  return modifier;
}

std::string_view Form::need_one_of(std::initializer_list<std::string_view> modifiers) {
  const std::string_view modifier = take_one_of(modifiers);
  only_if(!modifier.empty());
  return modifier;
}

Type Form::take_type() {
  const auto found = std::find_if(modifiers_.begin(), modifiers_.end(), type_named);
  only_if(found != modifiers_.end());
  const Type type = *type_named(*found);
  modifiers_.erase(found);
  return type;
}

Space Form::take_space() {
  if (take("global")) return Space::global;
  if (take("shared") || take("shared::cta")) return Space::shared;
  if (take("local")) return Space::local;
  if (take("const")) return Space::constant;
  return take_one_of({"param", "param::entry", "param::func"}).empty() ? Space::generic : Space::parameter;
}

void Form::only_if(bool condition) {
  if (!condition) throw Lacking{};
}

const Operand& Form::operand(std::size_t index) {
  if (index >= operand_count()) reject(fmt::format("{} has too few operands", operation_.opcode));
  operands_taken_ = std::max(operands_taken_, index + 1);
  return operation_.operands[index];
}

std::vector<const Operand*> Form::parts(std::size_t index, std::size_t count) {
  const Operand& whole = operand(index);
  std::vector<const Operand*> all;
  if (whole.kind != Operand::Kind::list) all.push_back(&whole);
  for (const Operand& part : whole.parts) all.push_back(&part);
  if (count != 0 && all.size() != count) {
    reject(fmt::format("operand {} of {} must have {} parts, got {}", index + 1, operation_.opcode, count, all.size()));
  }
  return all;
}

Meaning Form::meaning(const Operand& named) {
  if (named.name.empty()) reject(fmt::format("{} needs a name where it has a number or a list", operation_.opcode));
  if (const auto found = names_.find(named.name)) return *found;
  if (const auto special = read_special_register(named.name, builder)) return *special;
  reject(fmt::format("{} is not declared", named.name));
}

std::optional<Symbol> Form::symbol(const Operand& named) {
  const auto found = named.name.empty() ? std::nullopt : names_.find(named.name);
  return found && std::holds_alternative<Symbol>(*found) ? std::optional(std::get<Symbol>(*found)) : std::nullopt;
}

Value Form::read_name(const Operand& source, Type type) {
  const std::optional<Symbol> variable = symbol(source);
  Value value = variable ? variable->address : meaning_of<Value>(source);
  if (type.bits == 64 && !value.is_wide()) reject(fmt::format("{} must have 64 bits", source.name));
  if (source.is_negated && type != pred) reject(fmt::format("only a predicate can be negated, got !{}", source.name));
  if (source.bits != 0) value = sum(builder, value, constant(source.bits));
  return source.is_negated ? opposite(builder, value) : value;
}

Value Form::read(const Operand& source, Type type) {
  const Value value = source.kind == Operand::Kind::name ? read_name(source, type)
                                                         : constant(literal_bits(source, type, operation_.line));
  return type.bits == 64 ? value : Value{value.low};
}

RowIndex Form::row_to_write(const Operand& target) {
  if (target.name == "_") return builder.temporary().low;
  const auto value = meaning_of<Value>(target);
  if (value.is_wide()) reject(fmt::format("{} must have 32 bits", target.name));
  return value.low;
}

void Form::write(const Operand& target, Value value, Type type) {
  if (target.name == "_") return;
  const auto place = meaning_of<Value>(target);
  builder.assign(place, place.is_wide() && !value.is_wide() ? widened(builder, value, type.is_signed()) : value);
}

std::uint64_t Form::integer(std::size_t index) {
  if (operand(index).kind != Operand::Kind::integer) {
    reject(fmt::format("operand {} of {} must be an integer", index + 1, operation_.opcode));
  }
  return operand(index).bits;
}

Reference Form::reference(std::size_t index, Space space) {
  const Operand& address = operand(index);
  if (address.kind != Operand::Kind::address) {
    reject(fmt::format("operand {} of {} must be an address", index + 1, operation_.opcode));
  }
  only_if(address.parts.empty());
  const auto offset = static_cast<std::int64_t>(address.bits);
  if (address.name.empty()) return {space, constant(0), offset};
  if (const auto variable = symbol(address)) return {variable->space, variable->address, offset};
  const auto base = meaning_of<Value>(address);
  return {space, base.is_wide() ? base : widened(builder, base, false), offset};
}

void Form::begin(Site site) {
  site_ = site;
  builder.begin(site, no_row, false);
  if (!operation_.guard) return;
  guard_ = {meaning_of<Value>(*operation_.guard).low};
  const auto is_guard = [&](const Operand& part) { return part.name == operation_.guard->name; };
  if (operand_count() > 0 && std::ranges::any_of(operation_.operands[0].parts, is_guard)) {
    const Value copy = builder.new_register(false);  // The first result must not change who gets the second.
    builder.assign(copy, guard_);
    guard_ = copy;
  }
  builder.begin(site, guard_.low, operation_.guard->is_negated);
}

void Form::skip_unless_guarded(Builder::Target past) {
  if (operation_.guard) builder.branch_if(guard_, operation_.guard->is_negated, past);
  builder.begin(site_, no_row, false);
}

void Form::end() const { only_if(modifiers_.empty() && operands_taken_ == operand_count()); }

}  // namespace attnparity::ptx

#include "backends/ptx/instructions/integers.hpp"
#include "backends/ptx/instructions/table.hpp"

namespace attnparity::ptx {
namespace {

Type part_type(Type whole, std::size_t count) {
  Form::only_if((count == 2 || count == 4) && whole.kind == Type::Kind::untyped && whole.bits / count >= 8);
  return {Type::Kind::untyped, static_cast<int>(whole.bits / count)};
}

void pack(Form& form, Type type, const std::vector<const Operand*>& sources) {
  const Type part = part_type(type, sources.size());
  std::vector<Value> parts;
  parts.reserve(sources.size());
  for (const Operand* source : sources) parts.push_back(form.read(*source, part));
  if (type.bits < 64) return form.write(packed(form.builder, parts, part.bits));
  const std::size_t half = parts.size() / 2;
  form.write({packed(form.builder, std::span(parts).first(half), part.bits).low,
              packed(form.builder, std::span(parts).last(half), part.bits).low});
}

void unpack(Form& form, Type type, const std::vector<const Operand*>& targets) {
  const Type part = part_type(type, targets.size());
  const Value whole = form.read(1, type);
  const std::size_t per_word = 32 / part.bits;
  for (std::size_t i = 0; i < targets.size(); ++i) {
    const Value word{i < per_word ? whole.low : whole.high};
    form.write(*targets[i], extracted(form.builder, word, part, static_cast<int>(i % per_word)));
  }
}

void move(Form& form) {
  const Type type = form.take_type();
  const std::vector<const Operand*> targets = form.parts(0);
  const std::vector<const Operand*> sources = form.parts(1);
  Form::only_if(!targets.empty() && !sources.empty());
  if (sources.size() > 1) return pack(form, type, sources);
  if (targets.size() > 1) return unpack(form, type, targets);
  form.write(*targets[0], form.read(*sources[0], type));
}

void convert_address(Form& form) {
  const bool from_generic = form.take("to");
  Space space = form.take_space();
  if (const auto variable = form.symbol(form.operand(1))) space = variable->space;
  Form::only_if(space != Space::generic);
  form.need("u64");
  const Value address = form.read(1, b64);
  if (space == Space::global) return form.write(address);
  form.write(sum(form.builder, address, form.constant(from_generic ? -window_of(space) : window_of(space))));
}

void is_in_space(Form& form) {
  const Space space = form.take_space();
  Form::only_if(space != Space::generic);
  form.write(
      form.compute(lanewise<[](u64 address, u32 wanted) { return static_cast<u32>(space_of(address)) == wanted; }>,
                   {form.read(1, b64), form.constant(static_cast<u32>(space))}));
}

}  // namespace

Family move_instructions() { return {{"mov", move}, {"cvta", convert_address}, {"isspacep", is_in_space}}; }

}  // namespace attnparity::ptx

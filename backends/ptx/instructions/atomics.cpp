#include "backends/ptx/instructions/atomics.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "attnparity/simt.cuh"
#include "backends/ptx/instructions/accesses.hpp"
#include "backends/ptx/instructions/floats.hpp"
#include "backends/ptx/instructions/table.hpp"

namespace attnparity::ptx {
namespace {

template <Subnormals Mode>
u64 add_floats(u64 old, u64 b, u64 /*c*/) {
  const auto value = [](u64 bits) {
    return std::bit_cast<float>(Mode == Subnormals::flushed ? flushed(static_cast<u32>(bits)) : static_cast<u32>(bits));
  };
  return detail::lane_bits<Mode>(value(old) + value(b));
}

u64 add_halves(u64 old, u64 b, u64 /*c*/) {
  const auto half = [&](int shift) {
    const auto value = [&](u64 bits) { return simt::widen(simt::Fp16{static_cast<std::uint16_t>(bits >> shift)}); };
    return fma_rounded_to_odd(value(old), 1, value(b));
  };
  return simt::pack<simt::Fp16>(half(0), half(16));
}

Update float_addition(Form& form, Type type, Space space) {
  if (type == f64) {
    return
        [](u64 old, u64 b, u64) { return std::bit_cast<u64>(std::bit_cast<double>(old) + std::bit_cast<double>(b)); };
  }
  if (type == f32) return space == Space::shared ? add_floats<Subnormals::kept> : add_floats<Subnormals::flushed>;
  Form::only_if(type.kind == Type::Kind::ieee);
  form.need("noftz");
  return add_halves;
}

template <class T>
Update extreme_of(bool is_max) {
  if (is_max) return [](u64 old, u64 b, u64) { return static_cast<T>(b) > static_cast<T>(old) ? b : old; };
  return [](u64 old, u64 b, u64) { return static_cast<T>(b) < static_cast<T>(old) ? b : old; };
}

/// Operands come with zeros above their bits.
Update integer_update(std::string_view name, Type type) {
  if (name == "add") return [](u64 old, u64 b, u64) { return old + b; };
  if (name == "and") return [](u64 old, u64 b, u64) { return old & b; };
  if (name == "or") return [](u64 old, u64 b, u64) { return old | b; };
  if (name == "xor") return [](u64 old, u64 b, u64) { return old ^ b; };
  if (name == "exch") return [](u64, u64 b, u64) { return b; };
  if (name == "cas") return [](u64 old, u64 b, u64 c) { return old == b ? c : old; };
  if (name == "inc") return [](u64 old, u64 b, u64) { return old >= b ? 0 : old + 1; };
  if (name == "dec") return [](u64 old, u64 b, u64) { return old == 0 || old > b ? b : old - 1; };
  if (!type.is_signed()) return extreme_of<u64>(name == "max");
  return type.bits == 64 ? extreme_of<s64>(name == "max") : extreme_of<s32>(name == "max");
}

/// Its constant is the Update, and its inputs are the address, b and c, of 64 bits each.
void run_atomic(const Instruction& instruction, Warp& warp) {
  LaneData data;
  from_inputs(instruction, warp, 2, data);
  Access access = access_of(instruction, warp);
  add_addresses(warp.input(instruction, 0), warp.input(instruction, 1), 0, access);
  update(AccessKind::of(instruction).space, access, std::bit_cast<Update>(instruction.constant), data);
  to_outputs(data, instruction, warp);
}

void atomic(Form& form) {
  const bool gives_old = form.name() == "atom";
  const std::string_view name =
      form.need_one_of({"add", "and", "or", "xor", "exch", "cas", "inc", "dec", "min", "max"});
  const Type type = form.take_type();
  Form::only_if(type.bits >= 16 && type != pred && (!type.is_float() || name == "add"));
  take_ordering(form);
  std::size_t next = gives_old ? 1 : 0;
  const Reference place = form.reference(next++, form.take_space());
  const auto operand = [&] {
    return extracted(form.builder, form.read(next++, type), {Type::Kind::untyped, type.bits});
  };
  const std::array operands{operand(), name == "cas" ? operand() : form.constant(0)};
  if (form.take("L2::cache_hint")) form.read(next, b64);
  const Update operation = type.is_float() ? float_addition(form, type, place.space) : integer_update(name, type);
  const Value old = emit_update(form.builder, place, type.bits / 8, operation, operands,
                                name == "cas" ? Sharing::swap : Sharing::signal);
  if (gives_old) form.write(*form.parts(0, 1)[0], old);
}

}  // namespace

Value emit_update(Builder& builder, Reference place, int size_bytes, Update operation, std::array<Value, 2> operands,
                  Sharing sharing) {
  if (place.offset != 0) place.base = sum(builder, place.base, builder.constant(place.offset));
  Emission emission = accessing(run_atomic, place, size_bytes, sharing);
  for (Value operand : operands) {
    if (!operand.is_wide()) operand = widened(builder, operand, false);
    emission.inputs.insert(emission.inputs.end(), {operand.low, operand.high});
  }
  emission.constant = std::bit_cast<std::int64_t>(operation);
  const Value old = builder.temporary(size_bytes == 8);
  emission.outputs = old.is_wide() ? std::vector{old.low, old.high} : std::vector{old.low};
  builder.emit(emission);
  return old;
}

Family atomic_instructions() { return {{"atom", atomic}, {"red", atomic}}; }

}  // namespace attnparity::ptx

#include "framework/call/expression/builder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "framework/call/expression/arithmetic.hpp"
#include "framework/call/mask/integers.hpp"

namespace attnparity::inline call::expression {
namespace {

using Origin = Term::Origin;

int kind_of(DType dtype) { return dtype == DType::boolean ? 0 : is_float(dtype) ? 2 : 1; }

/// torch.result_type.
DType promote(Term a, Term b) {
  if (kind_of(a.dtype) < kind_of(b.dtype)) std::swap(a, b);
  if (kind_of(a.dtype) > kind_of(b.dtype)) {
    return is_float(a.dtype) && a.origin == Origin::python && b.origin != Origin::python ? DType::fp32 : a.dtype;
  }
  if (a.origin != b.origin) return a.origin > b.origin ? a.dtype : b.dtype;
  const auto [narrower, wider] = std::minmax(a.dtype, b.dtype);
  if (narrower == DType::u8 && wider == DType::i8) return DType::i16;
  return narrower == DType::fp16 && wider == DType::bf16 ? DType::fp32 : wider;
}

bool is_comparison(Op op) { return op == Op::less || op == Op::less_equal || op == Op::equal; }
bool is_bitwise(Op op) { return op == Op::bit_and || op == Op::bit_or || op == Op::bit_xor; }
bool is_shift(Op op) { return op == Op::shift_left || op == Op::shift_right; }

Dependence joined(const Dependence& a, const Dependence& b) {
  return {a.batch || b.batch, a.head || b.head, a.query || b.query, a.key || b.key, a.score || b.score};
}

}  // namespace

Term Builder::argument(Op op) {
  const DType dtype = op == Op::score ? DType::fp32 : DType::i64;
  if (const auto known = std::ranges::find(program_.steps, op, &Step::op); known != program_.steps.end()) {
    return {static_cast<int>(known - program_.steps.begin()), dtype, Origin::tensor};
  }
  program_.steps.push_back(
      {.op = op,
       .dtype = dtype,
       .place = place_,
       .depends_on = {op == Op::batch, op == Op::head, op == Op::query, op == Op::key, op == Op::score}});
  return {static_cast<int>(program_.steps.size()) - 1, dtype, Origin::tensor};
}

Term Builder::element(const std::string& name, const Tensor& tensor, std::span<const Term> indices) {
  if (std::ssize(indices) != tensor.rank() && !(indices.empty() && tensor.numel() == 1)) {
    reject(fmt::format("'{}' has shape {} and needs one index for each axis, got {}", name, format_dims(tensor.shape()),
                       indices.size()));
  }
  const int table = table_of(name, tensor);
  const Dims strides = row_major_strides(tensor.unbroadcast().shape());
  std::optional<Term> offset;
  for (int axis = 0; axis < std::ssize(indices); ++axis) {
    const Term index = indices[axis];
    if (kind_of(index.dtype) != 1 || index.dtype == DType::u8) {  // torch reads these as a selection, or refuses them.
      reject(fmt::format("an index of '{}' must be a signed integer, got {}", name, dtype_name(index.dtype)));
    }
    Term part = emit(
        {.op = Op::position, .dtype = DType::i64, .place = place_, .constant = {tensor.size(axis)}, .table = table},
        {index});
    const Index stride = tensor.stride(axis) == 0 ? 0 : strides[axis];
    if (stride != 1) part = binary(Op::multiply, part, integer(stride));
    offset = offset ? binary(Op::add, *offset, part) : part;
  }
  Term value = emit({.op = Op::lookup, .dtype = tensor.dtype(), .place = place_, .table = table},
                    {offset ? *offset : integer(0)});
  value.origin = std::max(value.origin, Origin::scalar_tensor);
  return value;
}

Term Builder::convert(Term term, DType dtype) {
  if (term.dtype == dtype) return term;
  if (dtype == DType::boolean) return invert(binary(Op::equal, term, integer(0)));
  return emit({Op::convert, dtype, place_}, {term});
}

Term Builder::detach(Term term) {
  return is_float(term.dtype) && purpose() == Purpose::score ? emit({Op::detach, term.dtype, place_}, {term}) : term;
}

Term Builder::abs(Term term) { return emit({Op::abs, term.dtype, place_}, {term}); }

Term Builder::apply(const Elementary& function, Term term) {
  if (!is_float(term.dtype)) {
    if (function.is_staircase) return term;
    term = convert(term, term.origin == Origin::python ? DType::fp64 : DType::fp32);
  }
  return emit({.op = Op::function, .dtype = term.dtype, .place = place_, .function = &function}, {term});
}

Term Builder::invert(Term term) {
  if (term.dtype == DType::boolean) return binary(Op::bit_xor, term, boolean(true));
  return binary(Op::bit_xor, term, integer(term.dtype == DType::u8 ? 255 : -1));
}

Term Builder::binary(Op op, Term a, Term b) {
  const DType dtype = operand_dtype(op, a, b);
  if (dtype == DType::boolean && op == Op::add) op = Op::bit_or;
  if (op == Op::modulo && is_float(dtype) && purpose() == Purpose::score) {  // Its jumps, and its slope, apart.
    return binary(Op::subtract, a, binary(Op::multiply, binary(Op::floor_divide, a, b), b));
  }
  if (op == Op::divide && a.origin == Origin::python && b.origin != Origin::python) {
    // Tensor.__rtruediv__ multiplies by the reciprocal, which rounds twice.
    b = emit({Op::divide, dtype, place_}, {convert(integer(1), dtype), convert(b, dtype)});
    op = Op::multiply;
  }
  // torch scales a 16-bit tensor by a Python number without first rounding the number to 16 bits.
  const bool scales = is_16_bit_float(dtype) && (op == Op::multiply || op == Op::divide);
  const auto operand = [&](Term term) {
    return convert(term, scales && term.origin == Origin::python ? DType::fp32 : dtype);
  };
  return emit({op, is_comparison(op) ? DType::boolean : dtype, place_}, {operand(a), operand(b)});
}

Term Builder::select(Term condition, Term a, Term b) {
  if (condition.dtype != DType::boolean) {
    reject(fmt::format("the condition of 'where' must be boolean, got {}", dtype_name(condition.dtype)));
  }
  DType dtype = promote(a, b);
  if (is_float(dtype) && std::max(a.origin, b.origin) == Origin::python) dtype = DType::fp32;
  Term chosen = emit({Op::select, dtype, place_}, {condition, convert(a, dtype), convert(b, dtype)});
  chosen.origin = std::max(chosen.origin, Origin::scalar_tensor);
  return chosen;
}

std::optional<Index> Builder::known_integer(Term term) const {
  const Step& step = program_.steps[term.step];
  if (step.op != Op::constant || is_float(step.dtype)) return std::nullopt;
  return step.constant.integer;
}

Program Builder::finish(Term result) && {
  if (result.step + 1 != std::ssize(program_.steps)) emit({Op::convert, result.dtype, place_}, {result});
  return std::move(program_);
}

Term Builder::literal(DType dtype, Value value) {
  program_.steps.push_back({.op = Op::constant, .dtype = dtype, .place = place_, .constant = value});
  return {static_cast<int>(program_.steps.size()) - 1, dtype, Origin::python};
}

Term Builder::emit(Step step, std::initializer_list<Term> operands) {
  Term result{static_cast<int>(program_.steps.size()), step.dtype, Origin::python};
  std::array<Lane, 3> constants;
  bool all_constant = true;
  for (const Term& operand : operands) {
    const Step& source = program_.steps[operand.step];
    constants[step.operands.size()] = {&source.constant};
    all_constant = all_constant && source.op == Op::constant;
    step.operands.push_back(operand.step);
    step.depends_on = joined(step.depends_on, source.depends_on);
    result.origin = std::max(result.origin, operand.origin);
  }
  step.real_operands = is_float(operands.begin()->dtype);
  // A score's reals are not rounded: what rounding would do to them belongs to the budget.
  const bool would_round = purpose() == Purpose::score && is_float(step.dtype) && step.dtype != DType::fp64;
  if (!all_constant || would_round) {
    program_.steps.push_back(std::move(step));
    return result;
  }
  Value value{};
  if (const Fault fault = expression::apply(program_, step, constants, {&value, 1}); fault != Fault::none) {
    fail(program_, step, fault, constants[0][0], "");
  }
  literal(step.dtype, value);
  return result;
}

/// The dtype that both operands are converted to.
DType Builder::operand_dtype(Op op, Term a, Term b) const {
  const DType dtype = promote(a, b);
  const bool python = std::max(a.origin, b.origin) == Origin::python;
  if (is_float(dtype)) {
    if (is_bitwise(op) || is_shift(op)) reject("& | ^ ~ << and >> need integers or booleans, not floats");
    return dtype;
  }
  if (op == Op::divide) return python ? DType::fp64 : DType::fp32;
  if (op == Op::power && python && known_integer(b).value_or(0) < 0) return DType::fp64;
  if (dtype != DType::boolean || is_bitwise(op) || is_comparison(op) || op == Op::minimum || op == Op::maximum)
    return dtype;
  if (python) return DType::i64;
  if (op != Op::add && op != Op::multiply)
    reject("this arithmetic is not defined on booleans: use & | ^ ~, or .long()");
  return dtype;
}

int Builder::table_of(const std::string& name, const Tensor& tensor) {
  auto& tables = program_.tables;
  const auto number = static_cast<int>(std::ranges::find(tables, name, &Table::name) - tables.begin());
  if (number < std::ssize(tables)) return number;
  Table& table = tables.emplace_back(Table{name, tensor.shape()});
  if (is_float(tensor.dtype())) {
    std::vector<double> values = tensor.unbroadcast().values();
    table.has_nan = std::ranges::any_of(values, [](double value) { return std::isnan(value); });
    table.reals = RangeTable<double>(std::move(values));
  } else {
    table.integers = RangeTable<Index>(integer_values(tensor.unbroadcast()));
  }
  return number;
}

}  // namespace attnparity::inline call::expression

#include <algorithm>
#include <cmath>

#include "backends/ptx/instructions/floats.hpp"
#include "backends/ptx/instructions/table.hpp"

namespace attnparity::ptx {
namespace {

// Every test is one of these, or its opposite, of (a, b) or (b, a).
enum class Relation : std::uint8_t { equal, less, at_most, apart, ordered };

struct Test {
  std::string_view name;
  Relation relation;
  bool is_swapped = false;
  bool is_opposite = false;
};

constexpr std::array<Test, 18> tests{{{"eq", Relation::equal},
                                      {"ne", Relation::apart},
                                      {"lt", Relation::less},
                                      {"le", Relation::at_most},
                                      {"gt", Relation::less, true},
                                      {"ge", Relation::at_most, true},
                                      {"lo", Relation::less},
                                      {"ls", Relation::at_most},
                                      {"hi", Relation::less, true},
                                      {"hs", Relation::at_most, true},
                                      {"equ", Relation::apart, false, true},
                                      {"neu", Relation::equal, false, true},
                                      {"ltu", Relation::at_most, true, true},
                                      {"leu", Relation::less, true, true},
                                      {"gtu", Relation::at_most, false, true},
                                      {"geu", Relation::less, false, true},
                                      {"num", Relation::ordered},
                                      {"nan", Relation::ordered, false, true}}};

/// What setp and set share.
class Comparison {
 public:
  Comparison(Form& form, Type type) : form_(form), type_(type), flushes_(type.is_float() && form.take("ftz")) {
    test_ = std::ranges::find_if(tests, [&](const Test& test) { return form.take(test.name); });
    Form::only_if(test_ != tests.end() && type != pred && type.kind != Type::Kind::tf32);
    Form::only_if(type.is_float() || (!test_->is_opposite && test_->relation != Relation::ordered));
    if (test_->name == "lo" || test_->name == "ls" || test_->name.starts_with('h')) Form::only_if(!type.is_signed());
    logic_ = form.take_one_of({"and", "or", "xor"});
  }

  /// Of that half, for a pair.
  Value holds(int half) const {
    const Value a = operand(test_->is_swapped ? 2 : 1, half);
    const Value b = operand(test_->is_swapped ? 1 : 2, half);
    const Value result = form_.compute(operation(), {a, b});
    return test_->is_opposite ? opposite(form_.builder, result) : result;
  }

  /// With the third operand, if there is one.
  Value combined(Value result) const {
    if (logic_.empty()) return result;
    const Lanewise logic = logic_ == "and"  ? lanewise<[](u32 p, u32 q) { return p & q; }>
                           : logic_ == "or" ? lanewise<[](u32 p, u32 q) { return p | q; }>
                                            : lanewise<[](u32 p, u32 q) { return p ^ q; }>;
    return form_.compute(logic, {result, form_.read(3, pred)});
  }

 private:
  Value operand(std::size_t index, int half) const {
    if (!type_.is_half()) return read_extended(form_, index, type_);
    const Value word = form_.read(index, type_);
    return half_to_float(form_.builder, flushes_ ? flushed_halves(form_.builder, word) : word, type_, half);
  }

  template <auto Function>
  Lanewise of_type() const {
    return type_.is_float() ? of_floats<2, Function>(type_, flushes_) : of_width_and_sign<Function>(type_);
  }

  Lanewise operation() const {
    switch (test_->relation) {
      case Relation::equal:
        if (type_.bits == 64 && !type_.is_float()) {
          return lanewise<[](Words a, Words b) { return ((a.low ^ b.low) | (a.high ^ b.high)) == 0; }>;
        }
        return of_type<[](auto a, auto b) { return a == b; }>();
      case Relation::less:
        return of_type<[](auto a, auto b) { return a < b; }>();
      case Relation::at_most:
        return of_type<[](auto a, auto b) { return a <= b; }>();
      case Relation::apart:
        return of_type<[](auto a, auto b) -> bool { return (a < b) | (b < a); }>();
      default:
        return of_floats<2, [](auto a, auto b) { return !std::isunordered(a, b); }>(type_, false);
    }
  }

  Form& form_;
  Type type_;
  bool flushes_;
  const Test* test_;
  std::string_view logic_;
};

void set_predicates(Form& form) {
  const Type type = form.take_type();
  const Comparison comparison(form, type);
  const std::vector<const Operand*> targets = form.parts(0);
  Form::only_if(targets.size() == 2 || (targets.size() == 1 && !type.is_pair));
  const Value holds = comparison.holds(0);
  if (targets.size() == 1) return form.write(comparison.combined(holds));
  const Value first = comparison.combined(holds);
  form.write(*targets[1], comparison.combined(type.is_pair ? comparison.holds(1) : opposite(form.builder, holds)));
  form.write(*targets[0], first);
}

/// True is 1 in a floating-point type, and all ones in another.
void set_value(Form& form) {
  const Type result = form.take_type();
  const Type type = form.take_type();
  Form::only_if(result.bits <= 32 && result.kind != Type::Kind::tf32 && (type.is_pair || !result.is_pair));
  const Comparison comparison(form, type);
  Value mask = comparison.combined(comparison.holds(0));
  if (type.is_pair) mask = packed(form.builder, std::array{mask, comparison.combined(comparison.holds(1))}, 16);
  const u32 one = result == f32 ? 0x3F800000 : (result.kind == Type::Kind::bfloat ? 0x3F803F80 : 0x3C003C00);
  form.write(
      form.compute(lanewise<[](u32 a, u32 b) { return a & b; }>, {mask, form.constant(result.is_float() ? one : ~0U)}));
}

/// slct's condition.
Value is_not_negative(Form& form) {
  const Type type = form.take_type();
  Form::only_if(type == f32 || (type.is_signed() && type.bits == 32));
  constexpr auto holds = [](auto x) { return x >= 0; };
  return form.compute(type == f32 ? of_floats<1, holds>(f32, form.take("ftz")) : lanewise<[](s32 x) { return x >= 0; }>,
                      {form.read(3, type)});
}

void select(Form& form) {
  const Type type = form.take_type();
  const Value condition = form.name() == "selp" ? form.read(3, pred) : is_not_negative(form);
  form.write(form.compute(type.bits == 64 ? lanewise<[](u64 a, u64 b, bool p) { return p ? a : b; }>
                                          : lanewise<[](u32 a, u32 b, u32 p) { return (a & p) | (b & ~p); }>,
                          {form.read(1, type), form.read(2, type), condition}));
}

void test_class(Form& form) {
  constexpr u32 nan = 1 << FP_NAN;
  constexpr u32 infinite = 1 << FP_INFINITE;
  constexpr u32 subnormal = 1 << FP_SUBNORMAL;
  constexpr std::array<std::pair<std::string_view, u32>, 6> classes{{{"finite", ~(nan | infinite)},
                                                                     {"infinite", infinite},
                                                                     {"number", ~nan},
                                                                     {"notanumber", nan},
                                                                     {"normal", ~(nan | infinite | subnormal)},
                                                                     {"subnormal", subnormal}}};
  const auto* wanted = std::ranges::find_if(classes, [&](const auto& each) { return form.take(each.first); });
  const Type type = form.take_type();
  Form::only_if(wanted != classes.end() && (type == f32 || type == f64));
  const Value found =
      form.compute(of_floats<1, [](auto x) { return 1U << std::fpclassify(x); }>(type, false), {form.read(1, type)});
  form.write(form.compute(lanewise<[](u32 a, u32 b) { return (a & b) != 0; }>, {found, form.constant(wanted->second)}));
}

}  // namespace

Family comparison_instructions() {
  return {{"setp", set_predicates}, {"set", set_value}, {"selp", select}, {"slct", select}, {"testp", test_class}};
}

}  // namespace attnparity::ptx

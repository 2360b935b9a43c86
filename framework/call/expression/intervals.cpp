// Interval analysis: for each step, a range that holds its value at every pair of a region.
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "framework/call/expression/arithmetic.hpp"
#include "framework/call/expression/program.hpp"

namespace attnparity::inline call::expression {
namespace {

/// The lowest and the highest value. Both are NaN for a real of which nothing is known, and which may be NaN itself.
using Range = std::array<Value, 2>;
/// Nothing where a fault cannot be ruled out.
using Proof = std::optional<Range>;

constexpr double nan = std::numeric_limits<double>::quiet_NaN();
constexpr Range any_real{Value{.real = nan}, Value{.real = nan}};
constexpr Range either{Value{0}, Value{1}};

Range range_of(const Interval<Index>& values) { return {Value{values.low}, Value{values.high}}; }
Range range_of(const Interval<double>& values) { return {Value{.real = values.low}, Value{.real = values.high}}; }

template <class T>
Interval<T> interval(const Range& range) {
  return {as<T>(range[0]), as<T>(range[1])};
}

Range hull(DType dtype, const Range& a, const Range& b) {
  if (!is_float(dtype)) return range_of(interval<Index>(a).hull(interval<Index>(b)));
  if (std::isnan(a[0].real) || std::isnan(b[0].real)) return any_real;
  return range_of(interval<double>(a).hull(interval<double>(b)));
}

/// The range of one step with one or two operands, from theirs. A step with one has `b` equal to `a`.
class Analysis {
 public:
  Analysis(const Program& program, const Step& step, const Range& a, const Range& b)
      : program_(program), step_(step), a_(a), b_(b) {}

  Proof run() const { return step_.real_operands ? of_reals() : of_integers(); }

 private:
  Proof of_integers() const {
    const Interval<Index> a = interval<Index>(a_);
    const Interval<Index> b = interval<Index>(b_);
    if (a.is_point() && b.is_point()) return corners();
    switch (step_.op) {
      case Op::position:
        return of_position(a);
      case Op::lookup:
        return of_lookup(a);
      case Op::floor_divide:
        return b.contains(0) ? std::nullopt : corners();
      case Op::modulo:
        return of_modulo(b);
      case Op::power:
        return of_power(a, b);
      case Op::bit_and:
      case Op::bit_or:
      case Op::bit_xor:
        return step_.dtype == DType::boolean ? corners() : of_bits(a, b);
      default:
        return of_ordered(a, b);
    }
  }

  Proof of_reals() const {
    const Interval<double> a = interval<double>(a_);
    const Interval<double> b = interval<double>(b_);
    const bool unknown = std::isnan(a.low) || std::isnan(b.low);
    if (step_.dtype == DType::boolean) return unknown ? either : of_ordered(a, b);
    const bool divides = step_.op == Op::divide || step_.op == Op::floor_divide || step_.op == Op::modulo;
    if (divides && !(b.low > 0 || b.high < 0)) return std::nullopt;
    if (step_.op == Op::convert) return corners();
    if (step_.op == Op::function) return step_.function->is_staircase && !unknown ? corners() : any_real;
    // An infinity can give NaN away from the corners, as in 0 * inf.
    const bool finite = std::isfinite(a.low) && std::isfinite(a.high) && std::isfinite(b.low) && std::isfinite(b.high);
    if (!finite || step_.op == Op::modulo || step_.op == Op::floor_divide || step_.op == Op::power) return any_real;
    return of_ordered(a, b);
  }

  /// The operations that treat integers and reals alike.
  template <class T>
  Proof of_ordered(const Interval<T>& a, const Interval<T>& b) const {
    if (step_.op == Op::equal && a.overlaps(b) && !(a.is_point() && b.is_point())) return either;
    Proof range = corners();
    if (range && step_.op == Op::abs && a.contains(0)) (*range)[0] = range_of(Interval<T>{0, 0})[0];
    return range;
  }

  /// Right for an operation that is monotonic in each operand while the other is held: it takes its extremes at the
  /// corners, and if it has a fault anywhere it has one there. Rounding is monotonic too.
  Proof corners() const {
    const std::array<Value, 4> firsts{a_[0], a_[0], a_[1], a_[1]};
    const std::array<Value, 4> seconds{b_[0], b_[1], b_[0], b_[1]};
    std::array<Value, 4> results{};
    if (apply(program_, step_, {Lane{firsts.data(), 1}, Lane{seconds.data(), 1}}, results) != Fault::none) {
      return std::nullopt;
    }
    Range range{results[0], results[0]};
    for (const Value result : results) range = hull(step_.dtype, range, {result, result});
    return range;
  }

  Proof of_position(const Interval<Index>& index) const {
    const Proof ends = corners();
    if (!ends || index.low >= 0 || index.high < 0) return ends;
    return range_of(Interval<Index>{0, step_.constant.integer - 1});
  }

  /// Takes in every element between the two offsets: exact along the last axis, and too wide along any other.
  Proof of_lookup(const Interval<Index>& offset) const {
    const Table& table = program_.tables[step_.table];
    if (!is_float(step_.dtype)) return range_of(table.integers.range(offset.low, offset.high + 1));
    return table.has_nan ? any_real : range_of(table.reals.range(offset.low, offset.high + 1));
  }

  Proof of_modulo(const Interval<Index>& b) const {
    if (b.contains(0)) return std::nullopt;
    const Step division{Op::floor_divide, DType::i64, step_.place};
    const Proof quotient = Analysis(program_, division, a_, b_).corners();
    if (quotient && interval<Index>(*quotient).is_point()) return corners();  // It is a - quotient * b.
    return range_of(b.low > 0 ? Interval<Index>{0, b.high - 1} : Interval<Index>{b.low + 1, 0});
  }

  Proof of_power(const Interval<Index>& base, const Interval<Index>& exponent) const {
    const Proof ends = corners();
    if (!ends || base.low >= 0) return ends;
    if (!exponent.is_point()) return std::nullopt;  // The sign alternates, so the corners miss the extremes.
    return base.high > 0 ? hull(step_.dtype, *ends, {Value{0}, Value{0}}) : ends;
  }

  /// The result needs no more bits than the operands have.
  Proof of_bits(const Interval<Index>& a, const Interval<Index>& b) const {
    if (step_.op == Op::bit_and && (a.low >= 0 || b.low >= 0)) {
      return range_of(Interval<Index>{0, std::min(a.low >= 0 ? a.high : b.high, b.low >= 0 ? b.high : a.high)});
    }
    const Interval<Index> both = a.hull(b);
    const auto widest = static_cast<std::uint64_t>(std::max(both.high, ~both.low));
    const auto ones = static_cast<Index>(std::bit_ceil(widest + 1) - 1);
    return range_of(Interval<Index>{both.low >= 0 ? 0 : ~ones, ones});
  }

  const Program& program_;
  const Step& step_;
  Range a_;
  Range b_;
};

Range leaf_range(const Step& step, const MaskRegion& region) {
  if (step.op == Op::batch) return {Value{region.b}, Value{region.b}};
  if (step.op == Op::head) return {Value{region.h}, Value{region.h}};
  if (step.op == Op::query) return {Value{region.q_begin}, Value{region.q_end - 1}};
  if (step.op == Op::key) return {Value{region.kv_begin}, Value{region.kv_end - 1}};
  return {step.constant, step.constant};
}

Proof step_range(const Program& program, const Step& step, const MaskRegion& region, const std::vector<Range>& ranges) {
  if (step.operands.empty()) return leaf_range(step, region);
  const Range& first = ranges[step.operands.front()];
  if (step.op != Op::select) return Analysis(program, step, first, ranges[step.operands.back()]).run();
  if (interval<Index>(first).is_point()) return ranges[step.operands[first[0].integer != 0 ? 1 : 2]];
  return hull(step.dtype, ranges[step.operands[1]], ranges[step.operands[2]]);
}

}  // namespace

std::optional<Coverage> analyse_region(const Program& program, const MaskRegion& region) {
  std::vector<Range> ranges;
  ranges.reserve(program.steps.size());
  for (const Step& step : program.steps) {
    const Proof range = step_range(program, step, region, ranges);
    if (!range) return std::nullopt;
    ranges.push_back(*range);
  }
  const Interval<Index> visible = interval<Index>(ranges.back());
  if (!visible.is_point()) return Coverage::partial;
  return visible.low != 0 ? Coverage::full : Coverage::empty;
}

}  // namespace attnparity::inline call::expression

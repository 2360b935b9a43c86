#include "framework/call/expression/score_evaluator.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

namespace attnparity::inline call::expression {
namespace {

/// Whether its result jumps as its real operands move.
bool is_decision(const Step& step) {
  return step.real_operands && (!is_float(step.dtype) || step.op == Op::floor_divide ||
                                (step.function != nullptr && step.function->is_staircase));
}

/// Whether a smooth step has its plain value, and no derivative in any operand.
bool takes_plain_value(const Step& step) {
  return step.op == Op::constant || step.op == Op::lookup || is_decision(step);
}

/// The operands in which it has a derivative, in the order of Partials::slopes.
std::span<const int> smooth_operands(const Step& step) {
  if (step.op == Op::select) return std::span(step.operands).subspan(1);
  return step.real_operands && !is_decision(step) && step.op != Op::detach ? step.operands : std::span<const int>();
}

}  // namespace

ScorePlan::ScorePlan(Program compiled)
    : program(std::move(compiled)), plain(program.steps.size()), smooth(program.steps.size()) {
  smooth.back() = true;
  for (auto at = std::ssize(program.steps) - 1; at >= 0; --at) {
    const Step& step = program.steps[at];
    if (smooth[at] && takes_plain_value(step)) plain[at] = true;
    for (const int operand : step.operands) {
      const bool is_real = is_float(program.steps[operand].dtype);
      if (plain[at]) (is_decision(step) && step.depends_on.score ? smooth : plain)[operand] = true;
      if (smooth[at] && !takes_plain_value(step)) (is_real ? smooth : plain)[operand] = true;
    }
  }
}

Index ScoreEvaluator::count_of(const Step& step) const {
  return step.depends_on.key || step.depends_on.score ? std::ssize(pairs_.keys) : 1;
}

void ScoreEvaluator::run(const ScorePlan& plan, const ScoreArithmetic& arithmetic, const Pairs& pairs,
                         std::optional<unsigned> choices) {
  plan_ = &plan;
  arithmetic_ = &arithmetic;
  pairs_ = pairs;
  choices_ = choices;
  plain_.resize(steps().size());
  smooth_.resize(steps().size());
  open_.assign(pairs.keys.size(), 0);
  for (int at = 0; at <= last_step(); ++at) {
    const Step& step = steps()[at];
    if (plan.plain[at]) is_decision(step) && step.depends_on.score ? run_decision(at) : run_plain(at);
    if (plan.smooth[at]) run_smooth(at);
  }
}

void ScoreEvaluator::run_plain(int at) {
  const Step& step = steps()[at];
  std::vector<Value>& row = plain_[at];
  row.resize(count_of(step));
  if (step.operands.empty()) {
    for (Index j = 0; j < std::ssize(row); ++j)
      row[j] = leaf_value(step, {pairs_.b, pairs_.h, pairs_.q_idx, pairs_.keys[j]});
    return;
  }
  std::array<Lane, 3> operands;
  for (std::size_t i = 0; i < step.operands.size(); ++i) operands[i] = plain_lane(step.operands[i]);
  if (apply(plan_->program, step, operands, row) == Fault::none) return;
  for (Index j = 0; j < std::ssize(row); ++j) {
    const Fault fault = apply(plan_->program, step, operands, std::span(row).first(1));
    if (fault != Fault::none) fail_at(step, fault, operands[0][0], j);
    for (Lane& operand : operands) operand.values += operand.stride;
  }
}

Value ScoreEvaluator::decide(const Step& step, double a, double b, Index pair) const {
  const std::array operands{Value{.real = a}, Value{.real = b}};
  Value outcome{};
  const Fault fault = apply(plan_->program, step, {Lane{&operands[0]}, Lane{&operands[1]}}, {&outcome, 1});
  if (fault != Fault::none) fail_at(step, fault, operands[0], pair);
  return outcome;
}

void ScoreEvaluator::run_decision(int at) {
  const Step& step = steps()[at];
  // x != x asks for NaN, whatever the error of x.
  const bool is_sure = step.operands.size() == 2 && step.operands[0] == step.operands[1];
  const double reach = is_sure ? 0 : arithmetic_->reach;
  plain_[at].resize(count_of(step));
  for (Index j = 0; j < count_of(step); ++j) {
    const Bounded& a = smooth_at(step.operands.front(), j);
    const Bounded& b = smooth_at(step.operands.back(), j);
    plain_[at][j] = decide(step, a.value, b.value, j);
    const double a_room = times(reach, a.width);
    const double b_room = times(reach, b.width);
    if (a_room + b_room == 0) continue;
    std::array ends{decide(step, a.value - a_room, b.value + b_room, j),
                    decide(step, a.value + a_room, b.value - b_room, j)};
    if (step.op == Op::equal && std::abs(a.value - b.value) <= a_room + b_room) ends = {Value{0}, Value{1}};
    if (std::bit_cast<Index>(ends[0]) == std::bit_cast<Index>(ends[1])) continue;
    if (choices_) plain_[at][j] = ends[std::rotr(*choices_, open_[j]) & 1];
    ++open_[j];
  }
}

void ScoreEvaluator::run_smooth(int at) {
  const Step& step = steps()[at];
  const StepAnalysis analysis(step, *arithmetic_);
  const auto fill = [&](const auto& partials_of) {
    smooth_[at].resize(count_of(step));
    for (Index j = 0; Partials& partials : smooth_[at]) partials = partials_of(j++);
  };
  if (step.op == Op::score) {
    fill([&](Index j) { return Partials{pairs_.scores[j]}; });
  } else if (takes_plain_value(step)) {
    fill([&, own = plain_lane(at)](Index j) { return analysis.of_exact(own[j].real); });
  } else if (step.op == Op::select) {
    fill([&, condition = plain_lane(step.operands[0])](Index j) {
      const bool first = condition[j].integer != 0;
      return Partials{smooth_at(step.operands[first ? 1 : 2], j), {{{first ? 1.0 : 0}, {first ? 0 : 1.0}}}};
    });
  } else if (!step.real_operands) {
    fill([&, whole = plain_lane(step.operands[0])](Index j) {
      return analysis.of_exact(static_cast<double>(whole[j].integer));
    });
  } else {
    fill([&](Index j) { return analysis.of(smooth_at(step.operands.front(), j), smooth_at(step.operands.back(), j)); });
  }
}

void ScoreEvaluator::differentiate() {
  const Index count = std::ssize(pairs_.keys);
  adjoints_.resize(steps().size());
  for (int at = 0; at <= last_step(); ++at)
    adjoints_[at].assign(plan_->smooth[at] ? count : 0, {at == last_step() ? 1.0 : 0});
  for (int at = last_step(); at >= 0; --at) {
    const Step& step = steps()[at];
    if (!plan_->smooth[at] || (!step.depends_on.score && arithmetic_->parameter.empty())) continue;
    const double own_roundoff = StepAnalysis(step, *arithmetic_).backward_roundoff();
    for (int side = 0; const int operand : smooth_operands(step)) {
      // A gradient has its operand's dtype.
      const double roundoff = std::max(own_roundoff, StepAnalysis(steps()[operand], *arithmetic_).backward_roundoff());
      for (Index j = 0; j < count; ++j) {
        const Bounded part = times(adjoints_[at][j], partials_at(at, j).slopes[side]);
        Bounded& sum = adjoints_[operand][j];
        sum = {sum.value + part.value,
               sum.width + part.width + roundoff * (std::abs(part.value) + std::abs(sum.value))};
      }
      ++side;
    }
  }
}

Bounded ScoreEvaluator::slope(Index pair) const {
  const auto score = std::ranges::find(steps(), Op::score, &Step::op);
  const auto at = score - steps().begin();
  return score != steps().end() && plan_->smooth[at] ? adjoints_[at][pair] : Bounded{};
}

void ScoreEvaluator::for_each_use(int table, const std::function<void(Index, Index, const Bounded&)>& visit) const {
  for (int at = 0; at <= last_step(); ++at) {
    const Step& step = steps()[at];
    if (step.op != Op::lookup || step.table != table || !plan_->smooth[at]) continue;
    for (Index j = 0; j < std::ssize(pairs_.keys); ++j)
      visit(j, plain_lane(step.operands[0])[j].integer, adjoints_[at][j]);
  }
}

void ScoreEvaluator::fail_at(const Step& step, Fault fault, Value operand, Index pair) const {
  fail(plan_->program, step, fault, operand,
       fmt::format(", at b={}, h={}, q_idx={}, kv_idx={} of the score_mod", pairs_.b, pairs_.h, pairs_.q_idx,
                   pairs_.keys[pair]));
}

}  // namespace attnparity::inline call::expression

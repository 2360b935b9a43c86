#include "framework/call/score/score_mod.hpp"

#include <fmt/format.h>

#include "framework/base/core/error.hpp"
#include "framework/call/expression/compile.hpp"
#include "framework/call/expression/score_evaluator.hpp"

namespace attnparity::inline call {
namespace {

using expression::Op;
using expression::Program;
using expression::Step;

Program compiled(const MaskShape& shape, std::string_view source, const std::map<std::string, Tensor>& tensors) {
  try {
    return compile(expression::Purpose::score, expression::parse(source), shape, tensors);
  } catch (const InputError& error) {
    throw InputError(fmt::format("score_mod: {}", error.what()));
  }
}

bool is_minus_infinity(const Program& program, int at) {
  const Step& step = program.steps[at];
  if (step.op == Op::convert) return is_minus_infinity(program, step.operands[0]);
  return step.op == Op::constant && is_float(step.dtype) && step.constant.real == -infinity;
}

}  // namespace

struct ScoreMod::Compiled {
  expression::ScorePlan plan;
  MaskShape shape;
  std::string source;
  std::map<std::string, Tensor> tensors = {};
};

ScoreMod::ScoreMod(const MaskShape& shape, std::string_view source, const std::map<std::string, Tensor>& tensors) {
  Compiled own{expression::ScorePlan(compiled(shape, source, tensors)), shape, expression::on_one_line(source)};
  for (const expression::Table& table : own.plan.program.tables)
    own.tensors.emplace(table.name, tensors.at(table.name));
  compiled_ = std::make_shared<const Compiled>(std::move(own));
}

ScoreMod ScoreMod::from(const Origin& origin) const {
  ScoreMod part = *this;
  part.origin_ = {origin_.batch + origin.batch, origin_.head + origin.head, origin_.query + origin.query,
                  origin_.key + origin.key};
  part.is_part_ = true;
  return part;
}

std::string ScoreMod::source() const {
  if (!is_part_) return compiled_->source;
  return fmt::format("b = b + {}; h = h + {}; q_idx = q_idx + {}; kv_idx = kv_idx + {}; q_len = {}; kv_len = {}; {}",
                     origin_.batch, origin_.head, origin_.query, origin_.key, compiled_->shape.q_len,
                     compiled_->shape.kv_len, compiled_->source);
}

const std::map<std::string, Tensor>& ScoreMod::tensors() const { return compiled_->tensors; }

const expression::ScorePlan& ScoreMod::plan() const { return compiled_->plan; }

bool ScoreMod::is_additive() const {
  const Program& program = plan().program;
  std::vector<bool> adds;  // Whether each step is the score, plus what does not depend on it.
  for (const Step& step : program.steps) {
    const auto is_free = [&](int i) { return !program.steps[step.operands[i]].depends_on.score; };
    const auto keeps = [&](int i) -> bool { return adds[step.operands[i]]; };
    const auto keeps_or_hides = [&](int i) { return keeps(i) || is_minus_infinity(program, step.operands[i]); };
    adds.push_back(step.op == Op::score || (step.op == Op::convert && is_float(step.dtype) && keeps(0)) ||
                   ((step.op == Op::add || step.op == Op::subtract) && keeps(0) && is_free(1)) ||
                   (step.op == Op::add && is_free(0) && keeps(1)) ||
                   (step.op == Op::select && is_free(0) && keeps_or_hides(1) && keeps_or_hides(2)));
  }
  return adds.back();
}

}  // namespace attnparity::inline call

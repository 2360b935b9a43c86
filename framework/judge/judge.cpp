#include "framework/judge/judge.hpp"

#include <fmt/format.h>

#include <ranges>

#include "framework/core/error.hpp"
#include "framework/judge/blind_budget.hpp"
#include "framework/judge/limits.hpp"
#include "framework/judge/non_finite.hpp"
#include "framework/judge/tensor_verdict.hpp"

namespace attnparity {
namespace {

void require_output(std::string_view name, const Tensor& tensor, const Dims& shape) {
  if (tensor.shape() != shape) {
    throw InputError(
        fmt::format("{} must have shape {}, got {}", name, format_dims(shape), format_dims(tensor.shape())));
  }
  if (!is_float(tensor.dtype())) {
    throw InputError(fmt::format("{} must have a floating-point dtype, got {}", name, dtype_name(tensor.dtype())));
  }
}

struct Reading {
  ScoreReplay replay;
  std::string_view description;
};

/// A profile says where a kernel may round, not that it must, nor in which order. The usual way comes first.
std::vector<Reading> readings(const Problem& problem, const Profile& profile) {
  constexpr Reading unrounded{ScoreReplay::none, "without any rounding of Q or the scores"};
  if (profile.scores == Profile::Scores::fp32 || !is_16_bit_float(problem.dtype())) return {unrounded};
  if (profile.scores == Profile::Scores::prescaled) {
    return {{ScoreReplay::query_log2, ""}, unrounded, {ScoreReplay::query, "with Q x scale rounded, without log2(e)"}};
  }
  return {{ScoreReplay::stepwise, ""},
          unrounded,
          {ScoreReplay::query_stepwise, "with Q scaled and rounded before its product with K"},
          {ScoreReplay::fused_product, "with q.k, its scale and the bias rounded in one step"},
          {ScoreReplay::stepwise_shifted, "with the scores rounded again after their maximum is subtracted"}};
}

Index failures(const std::vector<Result>& results) {
  return std::ranges::count(results, Verdict::fail, &Result::verdict);
}

struct NamedGradient {
  const char* name;
  std::optional<Tensor> Gradients::* tensor;
  const Tensor& (Problem::*input)() const;
};
// In the order of Gradient.
constexpr std::array<NamedGradient, 3> named_gradients{
    {{"dq", &Gradients::dq, &Problem::q}, {"dk", &Gradients::dk, &Problem::k}, {"dv", &Gradients::dv, &Problem::v}}};

void require_outputs(const Problem& problem, const Outputs& outputs) {
  require_output("out", outputs.out, problem.shape().out_dims());
  if (outputs.lse) require_output("lse", *outputs.lse, problem.shape().lse_dims());
  for (const auto& [name, tensor, input] : named_gradients) {
    if (!(outputs.gradients.*tensor)) continue;
    if (!problem.dout())
      throw InputError(fmt::format("{} cannot be judged without dout, the gradient of the output", name));
    require_output(name, *(outputs.gradients.*tensor), (problem.*input)().shape());
  }
}

/// One backend's outputs, under one reading of its profile.
class Hearing {
 public:
  Hearing(Oracle& oracle, const Outputs& outputs, BudgetSpec spec, double alpha)
      : oracle_(oracle), problem_(oracle.problem()), outputs_(outputs), spec_(std::move(spec)), alpha_(alpha) {}

  std::vector<Result> forward() const {
    const Expectation& expectation = oracle_.expectation(spec_);
    const Evidence evidence = evidence_of(outputs_.out, oracle_.exact().out, expectation,
                                          [&](std::span<const Index> rows) { return oracle_.refine(spec_, rows); });
    Result out = blank("out");
    judge_tensor(out, evidence);
    if (out.stats.non_finite > 0 && count_non_finite(problem_.v()) > 0) {
      out.reason += " V holds NaN or infinity; at keys that the mask hides, a weight of 0 does not remove it.";
    }
    if (out.verdict == Verdict::pass) doubt_budget(out, evidence);
    if (!outputs_.lse) return {out};
    Result lse = blank("lse");
    judge_lse(lse, evidence, *outputs_.lse, *oracle_.exact().lse);
    if (out.verdict == Verdict::inconclusive && lse.verdict == Verdict::pass) {
      conclude(lse, out.verdict, out.reason);
      lse.budget_is_blind = out.budget_is_blind;
    }
    return {out, lse};
  }

  void add_gradients(std::vector<Result>& results) const {
    const Gradients& got = outputs_.gradients;
    if (!got.dq && !got.dk && !got.dv) return;
    const std::array<Budgets, 3> budgets = oracle_.gradient_budgets(spec_, outputs_.out);
    for (std::size_t i = 0; i < budgets.size(); ++i) {
      const auto& [name, tensor, input] = named_gradients[i];
      if (!(got.*tensor)) continue;
      Result& result = results.emplace_back(blank(name));
      judge_tensor(result, evidence_of(*(got.*tensor), *(oracle_.exact_gradients().*tensor), *budgets[i].expectation,
                                       budgets[i].refine));
      if (result.verdict != Verdict::fail) continue;
      if (count_non_finite(*problem_.dout()) > 0) {
        conclude(result, Verdict::inconclusive, "dout holds NaN or infinity.");
      } else if (tensor != &Gradients::dq && result.stats.non_finite == 0 && empty_rows_attend()) {
        conclude(result, Verdict::inconclusive,
                 "Rows that see no key have both an output and a dout, so they add to this gradient by the kernel's "
                 "own convention. Set dout to 0 in those rows.");
      }
    }
  }

  Result blank(const char* tensor) const {
    Result result;
    result.profile = spec_.profile.name;
    result.problem = problem_.describe();
    result.tensor = tensor;
    return result;
  }

 private:
  Evidence evidence_of(const Tensor& got, const Tensor& exact, const Expectation& expectation,
                       RowRefinement refine) const {
    return {got,
            exact,
            expectation,
            std::move(refine),
            float_format(problem_.dtype()),
            coarser(got.dtype(), problem_.dtype()),
            alpha_};
  }

  void doubt_budget(Result& out, const Evidence& evidence) const {
    const auto reason = blind_budget(evidence, out.stats.max_abs, [&] { return oracle_.without_scores(); });
    if (!reason) return;
    conclude(out, Verdict::inconclusive, *reason);
    out.budget_is_blind = true;
  }

  bool empty_rows_attend() const {
    const std::vector<RowExpectation>& rows = oracle_.expectation(spec_).rows;
    std::vector<double> values(problem_.shape().value_dim);
    const auto is_zero = [&](const Tensor& tensor, Index row) {
      read_row(tensor, row, values);
      return std::ranges::count(values, 0.0) == std::ssize(values);
    };
    for (Index row = 0; row < std::ssize(rows); ++row) {
      if (rows[row].visible_keys == 0 && !is_zero(outputs_.out, row) && !is_zero(*problem_.dout(), row)) return true;
    }
    return false;
  }

  Oracle& oracle_;
  const Problem& problem_;
  const Outputs& outputs_;
  BudgetSpec spec_;
  double alpha_;
};

}  // namespace

BudgetSpec budget_spec(const Problem& problem, const Profile& profile, const JudgeOptions& options) {
  if (!(options.alpha > 0 && options.alpha < 1)) {
    throw InputError(fmt::format("alpha must lie between 0 and 1, got {}", options.alpha));
  }
  Index elements = element_count(problem.shape().out_dims());
  if (problem.dout()) elements += problem.q().numel() + problem.k().numel() + problem.v().numel();
  return {profile, Limits(options.alpha, elements).z(), readings(problem, profile)[0].replay};
}

std::vector<Result> judge(Oracle& oracle, const Profile& profile, const Outputs& outputs, const JudgeOptions& options) {
  const Problem& problem = oracle.problem();
  require_outputs(problem, outputs);
  BudgetSpec spec = budget_spec(problem, profile, options);
  const Hearing usual(oracle, outputs, spec, options.alpha);
  if (problem.dtype() == DType::fp64) {
    Result result = usual.blank("out");
    conclude(result, Verdict::unsupported,
             "fp64 inputs cannot be judged: the reference is no more precise than they are.");
    return {result};
  }
  std::vector<Result> best = usual.forward();
  usual.add_gradients(best);
  for (const Reading& reading : readings(problem, profile) | std::views::drop(1)) {
    if (failures(best) == 0 || best[0].stats.non_finite > 0) break;
    spec.replay = reading.replay;
    const Hearing other(oracle, outputs, spec, options.alpha);
    std::vector<Result> results = other.forward();
    if (results[0].verdict == Verdict::fail) continue;
    other.add_gradients(results);
    results[0].remarks.push_back(fmt::format("It fits profile {} {}.", profile.name, reading.description));
    if (failures(results) < failures(best)) best = std::move(results);
  }
  return best;
}

}  // namespace attnparity

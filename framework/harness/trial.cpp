#include "framework/harness/trial.hpp"

#include <fmt/format.h>

#include <new>
#include <tuple>
#include <utility>

#include "framework/judge/judge.hpp"
#include "framework/numeric/rounding.hpp"

namespace attnparity {
namespace {

std::optional<std::string> malformed(std::string_view name, const Tensor& tensor, const Dims& expected) {
  if (tensor.shape() == expected && is_float(tensor.dtype())) return std::nullopt;
  return fmt::format("{} must be floating point with shape {}, got {} {}", name, format_dims(expected),
                     dtype_name(tensor.dtype()), format_dims(tensor.shape()));
}

Attempt checked(Outputs outputs, const Shape& shape) {
  auto fault = malformed("out", outputs.out, shape.out_dims());
  if (!fault && outputs.lse) fault = malformed("lse", *outputs.lse, shape.lse_dims());
  if (fault) return {.verdict = Verdict::fail, .reason = *fault};
  return {.outputs = std::move(outputs)};
}

Attempt checked(const Gradients& gradients, Outputs outputs, const Problem& problem) {
  for (const auto& [name, gradient, input] :
       {std::tuple("dq", gradients.dq, problem.q()), std::tuple("dk", gradients.dk, problem.k()),
        std::tuple("dv", gradients.dv, problem.v())}) {
    const auto fault =
        gradient ? malformed(name, *gradient, input.shape()) : fmt::format("the backward pass gave no {}", name);
    if (fault) return {.verdict = Verdict::fail, .reason = *fault};
  }
  outputs.gradients = gradients;
  return {.outputs = std::move(outputs)};
}

Result unjudged(const char* tensor, Verdict verdict, const std::string& reason) {
  Result result;
  result.tensor = tensor;
  result.verdict = verdict;
  result.reason = reason;
  if (verdict == Verdict::fail) result.stats.budget_used = infinity;
  return result;
}

template <class Call>
Attempt guarded(Call call) {
  try {
    return call();
  } catch (const Unsupported& refusal) {
    return {.verdict = Verdict::unsupported, .reason = refusal.what()};
  } catch (const std::bad_alloc&) {
    return {.verdict = Verdict::unsupported, .reason = "it needs more memory than this machine has free"};
  } catch (const BackendCrash& crash) {
    return {.verdict = Verdict::crashed, .reason = crash.what()};
  }
}

}  // namespace

Attempt attempt(Backend& backend, const Problem& problem) {
  Attempt forward = guarded([&]() -> Attempt {
    if (const auto why = backend.unsupported(problem)) return {.verdict = Verdict::unsupported, .reason = *why};
    return checked(backend.run(problem), problem.shape());
  });
  if (!forward.outputs || !problem.dout()) return forward;
  Attempt both =
      guarded([&] { return checked(backend.backward(problem, *forward.outputs), *forward.outputs, problem); });
  if (both.outputs) return both;
  forward.backward_verdict = both.verdict;
  forward.backward_reason = both.reason;
  return forward;
}

std::vector<Result> judge_attempt(const Attempt& attempt, const Backend& backend, Oracle& oracle,
                                  const CaseLabel& label) {
  const Profile profile = backend.profile();
  std::vector<Result> results = attempt.outputs ? judge(oracle, profile, *attempt.outputs)
                                                : std::vector{unjudged("out", attempt.verdict, attempt.reason)};
  if (attempt.outputs && oracle.problem().dout() && !attempt.outputs->gradients.dq) {
    for (const char* tensor : {"dq", "dk", "dv"}) {
      results.push_back(unjudged(tensor, attempt.backward_verdict, attempt.backward_reason));
    }
  }
  for (Result& result : results) {
    result.case_name = label.case_name;
    result.layer = label.layer;
    result.backend = backend.name();
    result.device = backend.device();
    result.profile = profile.name;
    result.problem = oracle.problem().describe();
  }
  return results;
}

Trial run_trial(Backend& backend, Oracle& oracle, const CaseLabel& label) {
  Trial trial{.attempt = attempt(backend, oracle.problem()), .results = {}};
  trial.results = judge_attempt(trial.attempt, backend, oracle, label);
  return trial;
}

}  // namespace attnparity

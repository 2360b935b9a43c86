#include "framework/judge/trial.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <new>
#include <utility>

#include "framework/base/numeric/rounding.hpp"
#include "framework/judge/drawn_mask.hpp"

namespace attnparity::inline judge {
namespace {

Attempt checked(Outputs outputs, const Problem& problem) {
  if (const auto fault = malformed(outputs, problem)) return {.verdict = Verdict::fail, .reason = *fault};
  return {.outputs = std::move(outputs)};
}

Attempt checked(const Gradients& gradients, Outputs outputs, const Problem& problem) {
  for (const GradientTensor& gradient : gradient_tensors) {
    if (gradients.*gradient.tensor) continue;
    return {.verdict = Verdict::fail, .reason = fmt::format("the backward pass gave no {}", TensorId(gradient.role))};
  }
  outputs.gradients = gradients;
  return checked(std::move(outputs), problem);
}

Result unjudged(Role tensor, Verdict verdict, const std::string& reason) {
  Result result;
  result.tensor = tensor;
  result.verdict = verdict;
  result.reason = reason;
  if (verdict == Verdict::fail) result.stats.budget_used = infinity;
  return result;
}

Attempt attempt_with_own_mask(Backend& backend, const Problem& problem) {
  std::optional<std::string> fault;
  const Tensor kept = recover_mask(problem, [&](const Problem& probe) {
    const Outputs outputs = backend.run(probe);
    if (!fault) fault = malformed(outputs, probe);
    return fault ? Tensor::zeros(probe.dtype(), probe.shape().out_dims()) : outputs.out;
  });
  if (fault) return {.verdict = Verdict::fail, .reason = *fault};
  // Either flaw can make the other, so both are said.
  std::vector<std::string> flaws;
  for (const auto test : {flaw_in_rate, repeat_in_mask}) {
    if (const auto flaw = test(problem, kept, JudgeOptions{}.alpha)) flaws.push_back(*flaw);
  }
  if (!flaws.empty()) return {.verdict = Verdict::fail, .reason = fmt::format("{}", fmt::join(flaws, " "))};
  Attempt made = checked(backend.run(problem), problem);
  made.drawn_mask = kept;
  return made;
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
    if (!problem.dropout() || backend.features().contains(given_dropout)) return checked(backend.run(problem), problem);
    return attempt_with_own_mask(backend, problem);
  });
  if (!forward.outputs || !problem.dout()) return forward;
  Attempt both =
      guarded([&] { return checked(backend.backward(problem, *forward.outputs), *forward.outputs, problem); });
  both.drawn_mask = forward.drawn_mask;
  if (both.outputs) return both;
  forward.backward_verdict = both.verdict;
  forward.backward_reason = both.reason;
  return forward;
}

std::shared_ptr<Oracle> oracle_for(const Attempt& attempt, std::shared_ptr<Oracle> asked) {
  if (!attempt.drawn_mask) return asked;
  const Problem& problem = asked->problem();
  return asked->of(problem.with_dropout({problem.dropout()->p, attempt.drawn_mask, problem.dropout()->seed}));
}

std::shared_ptr<Oracle> oracle_for(const Attempt& attempt, Oracle& asked) {
  return oracle_for(attempt, std::shared_ptr<Oracle>(std::shared_ptr<Oracle>(), &asked));
}

std::vector<Result> judge_attempt(const Attempt& attempt, const Backend& backend, Oracle& oracle,
                                  const CaseLabel& label, const JudgeOptions& options) {
  const Profile profile = backend.profile_for(oracle.problem());
  std::vector<Result> results = attempt.outputs
                                    ? judge_outputs(*oracle_for(attempt, oracle), profile, *attempt.outputs, options)
                                    : std::vector{unjudged(Role::out, attempt.verdict, attempt.reason)};
  if (attempt.outputs && oracle.problem().dout() && !attempt.outputs->gradients.dq) {
    for (const GradientTensor& gradient : gradient_tensors) {
      results.push_back(unjudged(gradient.role, attempt.backward_verdict, attempt.backward_reason));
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

Trial run_trial(Backend& backend, Oracle& oracle, const CaseLabel& label, const JudgeOptions& options) {
  Trial trial{.attempt = attempt(backend, oracle.problem()), .results = {}};
  trial.results = judge_attempt(trial.attempt, backend, oracle, label, options);
  return trial;
}

}  // namespace attnparity::inline judge

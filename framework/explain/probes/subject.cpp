#include "framework/explain/probes/subject.hpp"

#include <fmt/format.h>

#include "framework/base/core/error.hpp"
#include "framework/base/core/interruption.hpp"
#include "framework/call/problem/wording.hpp"
#include "framework/explain/diagnosis/diagnosis.hpp"
#include "framework/explain/shrink.hpp"
#include "framework/judge/trial.hpp"

namespace attnparity::inline explain {
namespace {

/// The user did not write this problem, so a complaint about it is only a refusal. An exception that is no
/// error at all, such as Python's KeyboardInterrupt, is meant for the backend's caller, and travels as Interrupted.
Attempt attempt_probe(Backend& backend, const Problem& problem) {
  try {
    return attempt(backend, problem);
  } catch (const InputError&) {
    return {.verdict = Verdict::unsupported};
  } catch (const std::runtime_error&) {
    throw;
  } catch (const std::logic_error&) {
    throw;
  } catch (const std::exception&) {
    std::throw_with_nested(Interrupted());
  }
}

}  // namespace

const Result* Observation::result(const TensorId& tensor) const {
  const auto found = std::ranges::find(results, tensor, &Result::tensor);
  return found != results.end() ? &*found : nullptr;
}

bool Observation::fails(const TensorId& tensor) const {
  return result(tensor) != nullptr && result(tensor)->verdict == Verdict::fail;
}

bool Observation::passes(const TensorId& tensor) const {
  return result(tensor) != nullptr && result(tensor)->verdict == Verdict::pass;
}

RowId Observation::worst_row() const {
  const std::vector<Index>& index = results.front().stats.worst.index;
  return index.empty() ? RowId{} : RowId{index[0], index[1], index[2]};
}

void Subject::allow(const Allowance& allowance) {
  left_ = allowance;
  ran_out_ = false;
}

std::optional<Observation> Subject::observe(const Problem& problem) {
  if (crash_) return std::nullopt;
  const double work = work_of(problem.shape());
  if (left_.calls == 0 || left_.work < work) {
    ran_out_ = true;
    return std::nullopt;
  }
  const Attempt call = attempt_probe(backend_, problem);
  if (call.verdict == Verdict::unsupported) return std::nullopt;
  left_ = {left_.calls - 1, left_.work - work};
  ++calls_;
  if (call.verdict == Verdict::crashed || call.backward_verdict == Verdict::crashed) {
    crash_ = fmt::format("It crashed on a further call ({}), and was not called again: {}",
                         problem_in_words(problem.describe()), call.outputs ? call.backward_reason : call.reason);
  }
  if (!call.outputs) return std::nullopt;
  Observation observation{oracle_for(call, make_oracle_(problem)), backend_.profile_for(problem), *call.outputs, {}};
  observation.results = judge_outputs(*observation.oracle, observation.profile, observation.outputs);
  return observation;
}

bool Subject::passes(const Problem& problem, const TensorId& tensor) {
  const std::optional<Observation> observation = observe(problem);
  return observation && observation->passes(tensor);
}

std::vector<Cause> Subject::causes(const std::optional<Observation>& observation, const TensorId& tensor) const {
  if (!observation || !observation->fails(tensor)) return {};
  std::vector<Result> results{*observation->result(tensor)};
  diagnose(*observation->oracle, make_oracle_, observation->profile, observation->outputs, results,
           {.rounding_sites = false});
  return results.front().causes;
}

Problem with_values(const Problem& problem, const Tensor& values) {
  return problem.with_inputs(problem.q(), problem.k(), stored_like(problem.v(), values));
}

Problem with_equal_scores(const Problem& problem) {
  return with_terms(problem, {.scale = problem.scale()}).with_inputs(filled(problem.q(), 0), problem.k(), problem.v());
}

}  // namespace attnparity::inline explain

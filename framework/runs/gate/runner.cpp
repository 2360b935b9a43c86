#include "framework/runs/gate/runner.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "framework/base/core/error.hpp"
#include "framework/base/numeric/rounding.hpp"
#include "framework/runs/gate/consistency.hpp"

namespace attnparity::inline runs {
namespace {

Problem drawn(const GateCase& item, const std::function<Problem()>& draw, const PrepareCall& prepare) {
  return prepare ? prepare(item, draw()) : draw();
}

double longest_row(const Tensor& tensor) {
  const std::vector<double> values = tensor.values();
  double most = 0;
  for (auto row = values.begin(); row != values.end(); row += tensor.size(3)) {
    most = std::max(most, std::inner_product(row, row + tensor.size(3), row, 0.0));
  }
  return std::sqrt(most);
}

/// Whether a correct kernel of the profile, which holds q.k in the inputs' dtype, may find it infinite.
bool scores_may_overflow(const Problem& problem, const Profile& profile) {
  return problem.dtype() == DType::fp16 && profile.has(Site::rounded_scores) &&
         longest_row(problem.q()) * longest_row(problem.k()) * std::max(1.0, std::abs(problem.scale())) >
             float_format(DType::fp16).max_finite;
}

CaseRun not_called(const Backend& backend, const GateCase& item, const std::string& reason) {
  Result result;
  result.case_name = item.name;
  result.backend = backend.name();
  result.device = backend.device();
  result.profile = backend.profile().name;
  result.verdict = Verdict::unsupported;
  result.reason = reason;
  return {nullptr, {{}, {result}}};
}

}  // namespace

CaseRun Runner::run(const GateCase& item, std::shared_ptr<Oracle>& oracle) const {
  if (item.unsupported) return not_called(backend, item, *item.unsupported);
  std::optional<Problem> earlier;
  try {
    if (!oracle) oracle = make_oracle(drawn(item, item.make_problem, prepare));
    if (item.make_earlier) earlier = drawn(item, item.make_earlier, prepare);
  } catch (const InputError& error) {
    if (item.is_required) throw InputError(fmt::format("case '{}': {}", item.name, error.what()));
    return not_called(backend, item, error.what());
  }
  if (!item.is_required && scores_may_overflow(oracle->problem(), backend.profile_for(oracle->problem()))) {
    return not_called(backend, item, "its profile rounds the scores to fp16, where these may overflow");
  }
  const auto start = std::chrono::steady_clock::now();
  if (Attempt first = earlier ? attempt(backend, *earlier) : Attempt{}; first.verdict == Verdict::crashed) {
    first.reason = fmt::format("In the case's earlier call, of {}: {}", earlier->describe(), first.reason);
    return {oracle,
            {first, judge_attempt(first, backend, *oracle, {item.name})},
            {},
            std::chrono::steady_clock::now() - start};
  }
  CaseRun run{oracle, run_trial(backend, *oracle, {item.name}), {}, std::chrono::steady_clock::now() - start};
  run.oracle = oracle_for(run.trial.attempt, oracle);
  return run;
}

CaseRun Runner::run(const GateCase& item) const {
  std::shared_ptr<Oracle> oracle;
  return run(item, oracle);
}

void Runner::call_again(const GateCase& item, CaseRun& run) const {
  if (run.oracle) run.consistency = test_consistency(backend, *run.oracle, make_oracle, {item.name}, run.trial);
}

bool Runner::refuses(const GateCase& item) const {
  if (item.unsupported) return true;
  std::optional<Problem> problem;
  try {
    problem = drawn(item, item.make_problem, prepare);
  } catch (const InputError&) {
    return true;
  }
  const Problem forward = problem->without_dout();
  return attempt(backend, forward).verdict == Verdict::unsupported;
}

}  // namespace attnparity::inline runs

#include "framework/runs/gate/consistency.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "framework/call/problem/cut.hpp"
#include "framework/record/outcome.hpp"

namespace attnparity::inline runs {
namespace {

Tensor last_entry(const Tensor& tensor) { return tensor.sliced(0, tensor.size(0) - 1, tensor.size(0)); }

Problem last_entry(const Problem& problem) {
  Cut cut = Cut::whole(problem.shape());
  cut.batches.begin = cut.batches.end - 1;
  return cut_problem(problem, cut);
}

/// Whether `other` has the bits of `view` of each tensor that the trial judged, and no tensor more.
bool same_bits(const Trial& trial, const Outputs& other, Tensor (*view)(const Tensor&)) {
  return std::ranges::all_of(std::array{Role::out, Role::lse, Role::dq, Role::dk, Role::dv}, [&](Role role) {
    const Tensor* first = find_tensor(*trial.attempt.outputs, role);
    const Tensor* second = find_tensor(other, role);
    return first != nullptr && second != nullptr ? bit_identical(view(*first), *second) : first == second;
  });
}

void replace_if_failed(Trial& trial, Trial later, const std::string& remark) {
  if (std::ranges::none_of(later.results, is_failure)) return;
  for (Result& result : later.results) {
    if (is_failure(result)) result.remarks.insert(result.remarks.begin(), {RemarkTag::later_call, remark});
  }
  trial = std::move(later);
}

}  // namespace

Consistency test_consistency(Backend& backend, Oracle& oracle, const OracleFactory& make_oracle, const CaseLabel& label,
                             Trial& trial) {
  Consistency consistency{label.case_name, backend.name()};
  if (!trial.attempt.outputs || std::ranges::any_of(trial.results, is_failure)) return consistency;

  const Attempt again = attempt(backend, oracle.problem());
  if (again.outputs) consistency.repeatable = same_bits(trial, *again.outputs, [](const Tensor& all) { return all; });
  if (consistency.repeatable != true || again.backward_verdict != trial.attempt.backward_verdict) {
    replace_if_failed(trial, {again, judge_attempt(again, backend, oracle, label)},
                      "This was a second call: the first, on the same inputs, did not fail.");
  }
  if (std::ranges::any_of(trial.results, is_failure) || oracle.problem().shape().batch == 1) return consistency;

  const Problem entry = last_entry(oracle.problem());
  const Attempt alone = attempt(backend, entry);
  const bool is_same = alone.outputs && same_bits(trial, *alone.outputs, last_entry);
  // Bits that change by themselves say nothing about the batch.
  if (alone.outputs && consistency.repeatable == true) consistency.batch_invariant = is_same;
  if (!is_same || alone.backward_verdict != trial.attempt.backward_verdict) {
    replace_if_failed(trial, {alone, judge_attempt(alone, backend, *make_oracle(entry), label)},
                      "This was a call on the batch's last entry alone.");
  }
  return consistency;
}

}  // namespace attnparity::inline runs

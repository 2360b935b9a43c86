#include "framework/runs/gate/consistency.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "framework/call/problem/cut.hpp"
#include "framework/record/outcome.hpp"

namespace attnparity::inline runs {
namespace {

/// Whether `other` has the bits of each tensor, and no tensor more.
bool same_bits(const Outputs& outputs, const Outputs& other) {
  return std::ranges::all_of(std::array{Role::out, Role::lse, Role::dq, Role::dk, Role::dv}, [&](Role role) {
    const Tensor* first = find_tensor(outputs, role);
    const Tensor* second = find_tensor(other, role);
    return first != nullptr && second != nullptr ? bit_identical(*first, *second) : first == second;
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
  if (again.outputs) consistency.repeatable = same_bits(*trial.attempt.outputs, *again.outputs);
  if (consistency.repeatable != true || again.backward_verdict != trial.attempt.backward_verdict) {
    replace_if_failed(trial, {again, judge_attempt(again, backend, oracle, label)},
                      "This was a second call: the first, on the same inputs, did not fail.");
  }
  if (std::ranges::any_of(trial.results, is_failure) || oracle.problem().shape().batch == 1) return consistency;

  Cut last = Cut::whole(oracle.problem().shape());
  last.batches.begin = last.batches.end - 1;
  // Alone, it would get another dropout mask.
  if (oracle.problem().dropout() || !holds_a_query(oracle.problem().shape(), last)) return consistency;
  const Problem entry = cut_problem(oracle.problem(), last);
  const Attempt alone = attempt(backend, entry);
  const bool is_same =
      alone.outputs && same_bits(outputs_of_part(*trial.attempt.outputs, entry, last.batches.begin), *alone.outputs);
  // Bits that change by themselves say nothing about the batch.
  if (alone.outputs && consistency.repeatable == true) consistency.batch_invariant = is_same;
  if (!is_same || alone.backward_verdict != trial.attempt.backward_verdict) {
    replace_if_failed(trial, {alone, judge_attempt(alone, backend, *make_oracle(entry), label)},
                      "This was a call on the batch's last entry alone.");
  }
  return consistency;
}

}  // namespace attnparity::inline runs

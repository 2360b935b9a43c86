#include "framework/runs/gate/witness.hpp"

#include <numbers>

#include "framework/call/mask/presets.hpp"
#include "framework/call/problem/edits.hpp"
#include "framework/judge/judge.hpp"

namespace attnparity::inline runs {
namespace {

/// As in a kernel that folds log2(e) into its scale, and still calls exp.
Problem with_wrong_scale(const Problem& problem) {
  ScoreTerms terms = problem.terms();
  terms.scale = problem.scale() * std::numbers::log2e;
  return with_terms(problem, terms);
}

Problem without_key(const Problem& problem, Index key) {
  const auto is_kept = [key](Index, Index, Index, Index kv_idx) { return kv_idx != key; };
  return with_mask(problem, intersect(problem.mask(), Mask::from_callable(problem.mask().shape(), is_kept)));
}

/// The last and the first key that the last query to see any sees. Either may have no weight.
std::vector<Index> end_keys(const Mask& mask) {
  std::vector<Index> keys;
  for (Index q_idx = mask.shape().q_len - 1; q_idx >= 0 && keys.empty(); --q_idx) {
    for (Index kv_idx = 0; kv_idx < mask.shape().kv_len; ++kv_idx) {
      if (mask.visible(0, 0, q_idx, kv_idx)) keys.push_back(kv_idx);
    }
  }
  return keys.empty() ? keys : std::vector{keys.back(), keys.front()};
}

}  // namespace

bool could_show_basic_faults(Oracle& oracle, const OracleFactory& make_oracle, const Profile& profile) {
  const Problem& problem = oracle.problem();
  const auto shows = [&](const Problem& computed) {
    const Outputs wrong{make_oracle(computed)->exact().out.to(problem.dtype())};
    return judge_outputs(oracle, profile, wrong).front().verdict == Verdict::fail;
  };
  return shows(with_wrong_scale(problem)) &&
         std::ranges::any_of(end_keys(problem.mask()), [&](Index key) { return shows(without_key(problem, key)); });
}

}  // namespace attnparity::inline runs

#include "framework/harness/row_sample.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "framework/core/error.hpp"
#include "framework/core/random.hpp"
#include "framework/core/words.hpp"
#include "framework/judge/judge.hpp"
#include "framework/judge/non_finite.hpp"
#include "framework/mask/presets.hpp"
#include "framework/problem/edits.hpp"
#include "framework/report/sampling.hpp"

namespace attnparity {
namespace {

constexpr Index run_length = 32;
/// For each tensor. One row with NaN or infinity already rules out a pass; more help to tell a bug from bad inputs.
constexpr Index most_added_queries = 64;

/// Hides every key from the queries outside the sample, so that the reference skips them.
class SampledQueries final : public MaskRule {
 public:
  explicit SampledQueries(std::vector<Index> queries) : queries_(std::move(queries)) {}

  bool visible(Index, Index, Index q_idx, Index) const override { return std::ranges::binary_search(queries_, q_idx); }

  Coverage bound(const MaskRegion& region) const override {
    const Index count =
        std::ranges::lower_bound(queries_, region.q_end) - std::ranges::lower_bound(queries_, region.q_begin);
    if (count == 0) return Coverage::empty;
    return count == region.queries() ? Coverage::full : Coverage::partial;
  }

  void fill(const MaskRegion& tile, TileBits& bits) const override {
    for (Index i = 0; i < tile.queries(); ++i) {
      if (visible(0, 0, tile.q_begin + i, 0)) bits.set_span(i, 0, tile.keys());
    }
  }
  bool varies_by_batch() const override { return false; }
  bool varies_by_head() const override { return false; }
  std::string describe() const override { return "a sample of queries"; }

 private:
  std::vector<Index> queries_;
};

Problem only_queries(const Problem& problem, const std::vector<Index>& queries) {
  const Mask sampled(problem.mask().shape(), std::make_shared<SampledQueries>(queries));
  return with_mask(problem, intersect(sampled, problem.mask()));
}

Outputs by_query(const Outputs& outputs) { return {outputs.out, outputs.lse, {.dq = outputs.gradients.dq}}; }

/// With 0 at the other queries. The judge takes them for rows that see no key, where it would fail a NaN that the
/// inputs explain.
Outputs only_queries(const Outputs& outputs, const std::vector<Index>& queries) {
  const auto cleared = [&](const Tensor& whole) {
    Tensor part = Tensor::zeros(whole.dtype(), whole.shape());
    for (const Index q_idx : queries) part.sliced(2, q_idx, q_idx + 1).assign(whole.sliced(2, q_idx, q_idx + 1));
    return part;
  };
  Outputs part{cleared(outputs.out), outputs.lse};
  if (outputs.gradients.dq) part.gradients.dq = cleared(*outputs.gradients.dq);
  return part;
}

/// The judge takes the rows that were left out for rows that see no key.
void say_sampled(Result& result, const Shape& shape, Index queries) {
  const Index left_out = shape.batch * shape.q_heads * (shape.q_len - queries);
  result.stats.empty_rows = std::max<Index>(0, result.stats.empty_rows - left_out);
  result.stats.empty_rows_max_abs = 0;
  if (constexpr std::string_view no_row = "No row "; result.reason.starts_with(no_row)) {
    result.reason.insert(no_row.size(), "of the sample ");
  }
  result.remarks.push_back(sample_remark(queries, shape.q_len));
}

/// dK or dV, of the call that `out` is of. With no reference, only NaN and infinity can be found.
Result key_gradient_result(const char* name, const Tensor& gradient, const Result& out, const Problem& problem) {
  Result result{.case_name = out.case_name,
                .backend = out.backend,
                .device = out.device,
                .profile = out.profile,
                .layer = out.layer,
                .tensor = name,
                .problem = out.problem,
                .verdict = Verdict::unsupported,
                .reason = "dK and dV sum over every query, so they cannot be judged on a sample",
                .stats = {},
                .tests = {},
                .causes = {}};
  const Index non_finite = count_non_finite(gradient);
  if (non_finite == 0) return result;
  const std::string found = "NaN or infinity is in " + counted(non_finite, "element");
  if (has_finite_inputs(problem)) {
    result.verdict = Verdict::fail;
    result.reason = found + ", though the inputs are finite.";
    result.stats.non_finite = non_finite;
    result.stats.budget_used = infinity;
  } else {
    result.verdict = Verdict::inconclusive;
    result.reason = found + ", and in the inputs too. A sample cannot tell whether they explain it.";
  }
  return result;
}

}  // namespace

std::vector<Index> sample_queries(Index q_len, Index wanted) {
  if (wanted < 1) throw InputError(fmt::format("the number of rows to sample must be at least 1, got {}", wanted));
  const Index all_runs = ceil_div(q_len, run_length);
  const Random random(0);
  std::set<Index> runs{0, all_runs - 1};
  // The last run may be short, so it does not count.
  const Index wanted_runs = std::min(all_runs, ceil_div(std::min(wanted, q_len), run_length) + 1);
  for (Index draw = 0; std::ssize(runs) < wanted_runs; ++draw) {
    const Index run = random.below(draw, all_runs);
    const Index after_edge = run - run % (mask_tile / run_length);
    runs.insert(draw % 3 == 0 ? after_edge : run);
    if (draw % 3 == 0 && after_edge > 0) runs.insert(after_edge - 1);
  }
  std::vector<Index> queries;
  for (const Index run : runs) {
    for (Index q_idx = run * run_length; q_idx < std::min((run + 1) * run_length, q_len); ++q_idx)
      queries.push_back(q_idx);
  }
  return queries;
}

RowSample::RowSample(const Problem& problem, const OracleFactory& make_oracle, std::vector<Index> queries)
    : problem_(problem),
      make_oracle_(make_oracle),
      queries_(std::move(queries)),
      oracle_(make_oracle(only_queries(problem, queries_))) {}

std::optional<RowSample> RowSample::of(const Problem& problem, const OracleFactory& make_oracle,
                                       std::optional<Index> wanted) {
  if (!wanted) return std::nullopt;
  const std::vector<Index> queries = sample_queries(problem.shape().q_len, *wanted);
  if (std::ssize(queries) == problem.shape().q_len) return std::nullopt;
  return RowSample(problem, make_oracle, queries);
}

std::vector<Result> RowSample::judge(const Profile& profile, const Outputs& outputs) const {
  return results_for(outputs,
                     [&](Oracle& oracle, const Outputs& part) { return attnparity::judge(oracle, profile, part); });
}

Trial RowSample::run_trial(Backend& backend, const CaseLabel& label) const {
  const Attempt whole = attempt(backend, problem_);
  if (!whole.outputs) return {whole, judge_attempt(whole, backend, *oracle_, label)};
  const auto judge_part = [&](Oracle& oracle, const Outputs& outputs) {
    Attempt part = whole;
    part.outputs = outputs;
    return judge_attempt(part, backend, oracle, label);
  };
  return {whole, results_for(*whole.outputs, judge_part)};
}

std::vector<Result> RowSample::results_for(const Outputs& outputs, const Judge& judge_part) const {
  std::vector<Result> results = judge_part(*oracle_, by_query(outputs));  // It also refuses wrong shapes.
  std::vector<Index> added = non_finite_queries(outputs, problem_.mask(), queries_, most_added_queries);
  std::ranges::copy(out_of_range_queries(outputs.out, problem_, queries_, most_added_queries),
                    std::back_inserter(added));
  std::set<Index> judged(queries_.begin(), queries_.end());
  judged.insert(added.begin(), added.end());
  if (!added.empty()) {
    const std::vector<Index> queries(judged.begin(), judged.end());
    results = judge_part(*make_oracle_(only_queries(problem_, queries)), only_queries(outputs, queries));
  }
  for (Result& result : results) {
    say_sampled(result, problem_.shape(), std::ssize(judged));
    if (added.empty()) continue;
    result.remarks.emplace_back(
        "Rows with NaN or infinity, or outside the range of V, were added to it, and others may hold more.");
  }
  for (const auto& [name, gradient] : {std::pair("dk", outputs.gradients.dk), {"dv", outputs.gradients.dv}}) {
    if (gradient) results.push_back(key_gradient_result(name, *gradient, results.front(), problem_));
  }
  return results;
}

}  // namespace attnparity

#include "framework/harness/row_sample.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "framework/core/error.hpp"
#include "framework/core/random.hpp"
#include "framework/judge/judge.hpp"
#include "framework/mask/presets.hpp"
#include "framework/problem/edits.hpp"

namespace attnparity {
namespace {

constexpr Index run_length = 32;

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

RowSample::RowSample(const Problem& problem, const OracleFactory& make_oracle, const std::vector<Index>& queries)
    : problem_(problem), queries_(std::ssize(queries)), oracle_(make_oracle(only_queries(problem, queries))) {}

std::optional<RowSample> RowSample::of(const Problem& problem, const OracleFactory& make_oracle,
                                       std::optional<Index> wanted) {
  if (!wanted) return std::nullopt;
  const std::vector<Index> queries = sample_queries(problem.shape().q_len, *wanted);
  if (std::ssize(queries) == problem.shape().q_len) return std::nullopt;
  return RowSample(problem, make_oracle, queries);
}

std::vector<Result> RowSample::judge(const Profile& profile, const Outputs& outputs) const {
  std::vector<Result> results = attnparity::judge(*oracle_, profile, by_query(outputs));
  qualify(results, outputs);
  return results;
}

Trial RowSample::run_trial(Backend& backend, const CaseLabel& label) const {
  const Attempt whole = attempt(backend, problem_);
  Attempt part = whole;
  if (whole.outputs) part.outputs = by_query(*whole.outputs);
  std::vector<Result> results = judge_attempt(part, backend, *oracle_, label);
  if (whole.outputs) qualify(results, *whole.outputs);
  return {whole, results};
}

void RowSample::qualify(std::vector<Result>& results, const Outputs& outputs) const {
  const Shape& shape = problem_.shape();
  const Index left_out = shape.batch * shape.q_heads * (shape.q_len - queries_);
  for (Result& result : results) {
    // The judge takes the rows that were left out for rows that see no key, and says so after its first sentence.
    result.stats.empty_rows = std::max<Index>(0, result.stats.empty_rows - left_out);
    result.stats.empty_rows_max_abs = 0;
    if (result.stats.non_finite > 0) result.reason.resize(result.reason.find('.') + 1);
    result.remarks.push_back(fmt::format(
        "Only a seeded sample was judged: {} of the {} rows of each head, with tile edges.", queries_, shape.q_len));
  }
  const Result out = results.front();
  for (const auto& [name, gradient] : {std::pair("dk", outputs.gradients.dk), {"dv", outputs.gradients.dv}}) {
    if (!gradient) continue;
    results.push_back({.case_name = out.case_name,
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
                       .causes = {}});
  }
}

}  // namespace attnparity

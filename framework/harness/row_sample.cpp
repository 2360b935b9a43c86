#include "framework/harness/row_sample.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "framework/core/error.hpp"
#include "framework/core/random.hpp"
#include "framework/judge/judge.hpp"
#include "framework/mask/presets.hpp"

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
    return count == region.q_end - region.q_begin ? Coverage::full : Coverage::partial;
  }

  void fill(const MaskRegion& tile, TileBits& bits) const override {
    TileBits whole;
    for (Index j = 0; j < tile.kv_end - tile.kv_begin; ++j) whole.set(0, j);
    for (Index q_idx = tile.q_begin; q_idx < tile.q_end; ++q_idx) {
      if (visible(0, 0, q_idx, 0)) bits.rows[q_idx - tile.q_begin] = whole.rows[0];
    }
  }

  bool varies_by_batch() const override { return false; }
  bool varies_by_head() const override { return false; }
  std::string describe() const override { return "a sample of queries"; }

 private:
  std::vector<Index> queries_;
};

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

std::vector<Result> judge_sample(const Problem& problem, const OracleFactory& make_oracle, const Profile& profile,
                                 const Outputs& outputs, Index wanted) {
  const Shape& shape = problem.shape();
  const std::vector<Index> queries = sample_queries(shape.q_len, wanted);
  if (std::ssize(queries) == shape.q_len) return judge(*make_oracle(problem), profile, outputs);

  const Mask sampled = intersect(Mask(shape.mask_shape(), std::make_shared<SampledQueries>(queries)), problem.mask());
  Problem part(problem.q(), problem.k(), problem.v(), sampled, problem.terms());
  if (problem.dout()) part = part.with_dout(*problem.dout());
  std::vector<Result> results =
      judge(*make_oracle(part), profile, {outputs.out, outputs.lse, {.dq = outputs.gradients.dq}});
  for (Result& result : results) {
    const Index left_out = shape.batch * shape.q_heads * (shape.q_len - std::ssize(queries));
    result.stats.empty_rows = std::max<Index>(0, result.stats.empty_rows - left_out);
    result.stats.empty_rows_max_abs = 0;
    if (result.stats.non_finite > 0)
      result.reason.resize(result.reason.find('.') + 1);  // It takes those rows for empty.
    result.remarks.push_back(
        fmt::format("Only a seeded sample was judged: {} of the {} rows of each head, with tile edges.", queries.size(),
                    shape.q_len));
  }
  for (const auto& [name, gradient] :
       {std::pair("dk", &outputs.gradients.dk), std::pair("dv", &outputs.gradients.dv)}) {
    if (!*gradient) continue;
    Result& result = results.emplace_back();
    result.profile = profile.name;
    result.problem = problem.describe();
    result.tensor = name;
    result.verdict = Verdict::unsupported;
    result.reason = "it sums over every query, so it cannot be judged on a sample of them";
  }
  return results;
}

}  // namespace attnparity

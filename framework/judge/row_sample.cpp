#include "framework/judge/row_sample.hpp"

#include <fmt/format.h>

#include <set>

#include "framework/base/core/error.hpp"
#include "framework/base/core/random.hpp"
#include "framework/base/core/words.hpp"
#include "framework/judge/non_finite.hpp"
#include "framework/judge/tensor_verdict.hpp"

namespace attnparity::inline judge {
namespace {

constexpr Index run_length = 32;
/// For each tensor. One row with NaN or infinity already rules out a pass; more help to tell a bug from bad inputs.
constexpr Index most_added_queries = 64;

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

std::optional<RowSample> sample_rows(const Problem& problem, const Outputs& outputs, Index wanted) {
  const Index q_len = problem.shape().q_len;
  const std::vector<Index> drawn = sample_queries(q_len, wanted);
  if (std::ssize(drawn) == q_len) return std::nullopt;
  std::set<Index> queries(drawn.begin(), drawn.end());
  for (const std::vector<Index>& added : {non_finite_queries(outputs, problem.mask(), drawn, most_added_queries),
                                          out_of_range_queries(outputs.out, problem, drawn, most_added_queries)}) {
    queries.insert(added.begin(), added.end());
  }
  RowSample sample{{queries.begin(), queries.end()},
                   {{RemarkTag::row_sample,
                     fmt::format("Only a seeded sample was judged: {} of the {} rows of each head, with tile edges.",
                                 queries.size(), q_len),
                     {{"judged_rows", static_cast<double>(queries.size())}, {"rows", static_cast<double>(q_len)}}}}};
  if (queries.size() > drawn.size()) {
    sample.remarks.push_back(
        {RemarkTag::rows_added,
         "Rows with NaN or infinity, or outside the range of V, were added to it, and others may hold more."});
  }
  return sample;
}

void judge_without_reference(Result& result, const Tensor& gradient, const Problem& problem) {
  const Index non_finite = count_non_finite(gradient);
  const std::string found = "NaN or infinity is in " + counted(non_finite, "element");
  if (non_finite == 0) {
    conclude(result, Verdict::unsupported,
             "dK and dV sum over every query, so they cannot be judged on a sample, nor can a gradient of the scores' "
             "tensors");
  } else if (has_finite_inputs(problem)) {
    conclude(result, Verdict::fail, found + ", though the inputs are finite.");
    result.stats.non_finite = non_finite;
    result.stats.budget_used = infinity;
  } else {
    conclude(result, Verdict::inconclusive,
             found + ", and in the inputs too. A sample cannot tell whether they explain it.");
  }
}

}  // namespace attnparity::inline judge

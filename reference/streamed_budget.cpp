#include "reference/streamed_budget.hpp"

#include <ranges>

#include "framework/base/core/parallel.hpp"
#include "framework/call/mask/live_queries.hpp"
#include "framework/judge/pool_sample.hpp"
#include "reference/strip_budget.hpp"

namespace attnparity {
namespace {

std::vector<RowRange> all_ranges(const Shape& shape, Queries queries) {
  const Index group = shape.q_heads / shape.kv_heads;
  std::vector<RowRange> ranges;
  for (Index head = 0; head < shape.batch * shape.q_heads; head += group)
    gather_ranges(shape, head, group, queries, ranges);
  return ranges;
}

/// The queries of one head on which its pooled tests are decided, and the others.
std::array<std::vector<Index>, 2> pooled_and_others(const Mask& mask, Index b, Index h) {
  std::vector<std::vector<bool>> tiles(mask.q_tiles());
  parallel_for(mask.q_tiles(), [&](Index tile) { tiles[tile] = live_queries(mask, b, h, tile); });
  const auto queries = std::views::iota(Index{0}, mask.shape().q_len);
  std::vector<Index> live;
  std::ranges::copy_if(queries, std::back_inserter(live), [&](Index q) { return tiles[q / mask_tile][q % mask_tile]; });
  std::array<std::vector<Index>, 2> sets{pool_sample(live), {}};
  std::ranges::set_difference(queries, sets[0], std::back_inserter(sets[1]));
  return sets;
}

/// Marks the rows that are not pooled, and gives them ranges of their own.
std::vector<RowRange> ranges_by_pooling(const Problem& problem, Expectation& expectation) {
  const Shape& shape = problem.shape();
  const Mask& mask = problem.mask();
  const Index heads_alike = mask.distinct_heads() > 1 ? 1 : shape.q_heads / shape.kv_heads;
  std::vector<RowRange> ranges;
  std::array<std::vector<Index>, 2> sets;
  for (Index head = 0; head < shape.batch * shape.q_heads; head += heads_alike) {
    const Index b = head / shape.q_heads;
    const Index h = head % shape.q_heads;
    if (mask.distinct_heads() > 1 || (h == 0 && b < mask.distinct_batches())) sets = pooled_and_others(mask, b, h);
    for (const std::vector<Index>& queries : sets) {
      if (!queries.empty()) gather_ranges(shape, head, heads_alike, queries, ranges);
    }
    for (Index own = head; own < head + heads_alike; ++own) {
      for (const Index q : sets[1]) expectation.rows[own * shape.q_len + q].is_pooled = false;
    }
  }
  return ranges;
}

}  // namespace

Outputs stream_outputs(const Problem& problem, Queries queries) {
  const Shape& shape = problem.shape();
  const NoiseModel noiseless;
  const auto zeros = shape.lengths ? Tensor::sparse_zeros : Tensor::zeros;
  Outputs outputs{zeros(DType::fp64, shape.out_dims()), Tensor::zeros(DType::fp64, shape.lse_dims())};
  const std::vector<RowRange> ranges = all_ranges(shape, queries);
  for_each_range(problem, ranges, false, [&](Index i, const PackedHead& head) {
    thread_local Strip strip;
    strip.start(problem, noiseless, head, ranges[i]);
    for (Index row = 0; row < ranges[i].rows(); ++row) strip.weigh(row);
    strip.attend();
    strip.store(outputs.out, *outputs.lse);
  });
  return outputs;
}

std::vector<std::vector<double>> replay_rows(const Problem& problem, std::span<const Replay> replays,
                                             std::span<const Index> rows) {
  const Index dim = problem.shape().value_dim;
  std::vector centres(replays.size(), std::vector<double>(rows.size() * (dim + 1)));
  const std::vector<RowRange> ranges = single_rows(problem.shape(), rows);
  for_each_range(problem, ranges, false, [&](Index i, const PackedHead& head) {
    thread_local Strip strip;
    std::vector<double> products;
    for (std::size_t r = 0; r < replays.size(); ++r) {
      const NoiseModel model{.input = float_format(problem.dtype()), .replay = replays[r]};
      if (r == 0 || replays[r].operands != replays[r - 1].operands) products.clear();
      strip.start(problem, model, head, ranges[i], {.products = products});
      if (products.empty()) products.assign(strip.cells(0).begin(), strip.cells(0).end());
      double* centre = &centres[r][i * (dim + 1)];
      centre[dim] = strip.weigh(0).lse;
      strip.attend();
      std::copy_n(strip.out(0).data(), dim, centre);
    }
  });
  return centres;
}

Expectation stream_expectation(const Problem& problem, const NoiseModel& model, Queries queries) {
  const Shape& shape = problem.shape();
  Expectation expectation(shape.out_dims(), queries.empty() && !shape.lengths ? Contents::unset : Contents::zeros);
  expectation.leave_out_all_but(queries);
  expectation.leave_out_padding([&](Index b) { return shape.queries(b); });
  if (model.tests_tilt) expectation.score_tilt.resize(expectation.sigma.size());
  if (model.measures_truncation) expectation.running_mean.resize(expectation.sigma.size());
  // The mask tells which rows see a key, unless a score_mod hides keys too.
  const bool spares = model.is_sparing && shape.q_len > pooled_rows && queries.empty() && !problem.terms().score_mod;
  const std::vector<RowRange> ranges = spares ? ranges_by_pooling(problem, expectation) : all_ranges(shape, queries);
  for_each_range(problem, ranges, true, [&](Index i, const PackedHead& head) {
    thread_local StripBudget budget;
    budget.run(problem, model, head, ranges[i], expectation);
  });
  return expectation;
}

}  // namespace attnparity

#include "reference/pair_terms.hpp"

namespace attnparity {
namespace {

class TermCollector {
 public:
  TermCollector(const Problem& problem, const NoiseModel& model, const BackwardHead& head, Gradient gradient,
                std::span<const QueryStats> queries)
      : problem_(problem),
        shape_(problem.shape()),
        model_(model),
        head_(head),
        gradient_(gradient),
        queries_(queries) {}

  std::vector<PairTerm> of_query(Index row) {
    strip_.start(problem_, model_, head_, single_rows(shape_, {&row, 1})[0], {.finds_flips = true});
    const PairRow pairs = strip_.pairs(0, queries_[row]);
    for (Index column = 0; column < strip_.strip().columns(); ++column) {
      const Index key = strip_.strip().key_at(column);
      add(pairs, 0, column, queries_[row], head_.keys.row(key), 0, key);
    }
    return std::move(terms_);
  }

  std::vector<PairTerm> of_key(Index row) {
    const Index key = row % shape_.kv_len;
    const Index group = shape_.q_heads / shape_.kv_heads;
    const PackedRows& operand = gradient_ == Gradient::dk ? head_.queries : head_.douts;
    for (const RowRange& range : ranges_by_head(shape_, row / shape_.kv_len * group, group)) {
      strip_.start(problem_, model_, head_, range,
                   {.finds_flips = true, .first_tile = key / mask_tile, .end_tile = key / mask_tile + 1});
      const std::vector<Index>& chunks = strip_.strip().chunks();
      const Index c = std::ranges::find(chunks, key / chunk_keys) - chunks.begin();
      const Index column = c * chunk_keys + key % chunk_keys;
      for (Index i = 0; i < range.count && c < std::ssize(chunks); ++i) {
        if (!strip_.strip().sees(i, column)) continue;
        const QueryStats& query = queries_[range.number(shape_, i)];
        const Index token = range.h % group * round_up(shape_.q_len, chunk_keys) + range.query(i);
        add(strip_.pairs(i, query), i, column, query, operand.row(token), range.h, range.query(i));
      }
    }
    return std::move(terms_);
  }

 private:
  void add(const PairRow& pairs, Index row, Index j, const QueryStats& query, const double* y, Index head,
           Index position) {
    const bool is_dropped = strip_.strip().is_dropped(row, j);
    const double moved = pairs.moved.empty() ? 0 : pairs.moved[j];
    const bool is_hidden = pairs.scores[j] == -infinity;
    if (is_hidden && moved == 0) return;
    if (gradient_ == Gradient::dv && is_dropped) return;
    const double p = pairs.p[j];
    const Bounded slope = pairs.slope(j);
    const double residual = pairs.dp[j] - query.delta;
    const bool is_dv = gradient_ == Gradient::dv;
    const double per_p = is_dv ? 1 : residual * slope.value;
    terms_.push_back({.y = y,
                      .query = &query,
                      .head = head,
                      .position = position,
                      .x = p * per_p,
                      .p = p,
                      .dp = pairs.dp[j],
                      .sloped = is_dv ? 0 : p * slope.value,
                      .tilt = is_dv ? 0 : p * residual * slope.width,
                      .score = is_hidden ? 0 : pairs.scores[j],
                      .width = pairs.widths[j],
                      .flipped = is_dv ? moved * query.renormalisation
                                       : moved_residual(pairs, j, query) * (std::abs(slope.value) + slope.width),
                      .dp_width = query.dp_width * pairs.value_norms[j]});
  }

  const Problem& problem_;
  const Shape& shape_;
  const NoiseModel& model_;
  const BackwardHead& head_;
  Gradient gradient_;
  std::span<const QueryStats> queries_;
  BackwardStrip strip_;
  std::vector<PairTerm> terms_;
};

}  // namespace

std::vector<PairTerm> pair_terms(const Problem& problem, const NoiseModel& model, const BackwardHead& head,
                                 Gradient gradient, std::span<const QueryStats> queries, Index row) {
  TermCollector collector(problem, model, head, gradient, queries);
  return gradient == Gradient::dq ? collector.of_query(row) : collector.of_key(row);
}

}  // namespace attnparity

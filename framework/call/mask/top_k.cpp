// The top-k preset. Each head ranks its keys once, best first; a query then sees the keys of its base mask up to one
// rank, so memory is linear in length.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "framework/base/core/error.hpp"
#include "framework/base/core/interruption.hpp"
#include "framework/base/core/parallel.hpp"
#include "framework/call/mask/block_mask.hpp"
#include "framework/call/mask/presets.hpp"
#include "framework/call/mask/range_table.hpp"

namespace attnparity::inline call {
namespace {

/// 0 for the largest value; ties go to the first.
std::vector<Index> ranks_of(const std::vector<double>& values) {
  std::vector<Index> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](Index a, Index b) { return values[a] > values[b]; });
  std::vector<Index> ranks(values.size());
  for (Index rank = 0; rank < std::ssize(order); ++rank) ranks[order[rank]] = rank;
  return ranks;
}

/// The keys in the tiles that a row of `blocks` keeps, best first.
std::vector<Index> candidates(const BlockMask& blocks, Index row, const RangeTable<Index>& key_rank) {
  std::vector<Index> keys;
  for (Index at = blocks.row_begin[row]; at < blocks.row_begin[row + 1]; ++at) {
    const Index begin = blocks.blocks[at].kv_tile * mask_tile;
    for (Index key = begin; key < std::min(begin + mask_tile, blocks.shape.kv_len); ++key) keys.push_back(key);
  }
  std::ranges::sort(keys, {}, [&](Index key) { return key_rank[key]; });
  return keys;
}

class TopKRule final : public MaskRule {
 public:
  /// `values` is [batch, heads, Lk].
  TopKRule(const Mask& base, const Tensor& values, Index k)
      : base_(base),
        k_(k),
        batches_(std::max(base.distinct_batches(), values.unbroadcast().size(0))),
        heads_(std::max(base.distinct_heads(), values.unbroadcast().size(1))),
        rankings_(batches_ * heads_) {
    const BlockMask blocks = block_mask(base);
    parallel_for(batches_ * heads_, [&](Index at) { rankings_[at] = rank(blocks, values, at / heads_, at % heads_); });
  }

  bool visible(Index b, Index h, Index q_idx, Index kv_idx) const override {
    const Ranking& ranks = ranking(b, h);
    return base_.visible(b, h, q_idx, kv_idx) && ranks.key_rank[kv_idx] <= ranks.last_kept[q_idx];
  }

  Coverage bound(const MaskRegion& region) const override {
    const Ranking& ranks = ranking(region.b, region.h);
    const Interval<Index> keys = ranks.key_rank.range(region.kv_begin, region.kv_end);
    const Interval<Index> limits = ranks.last_kept.range(region.q_begin, region.q_end);
    if (keys.low > limits.high) return Coverage::empty;
    return std::min(base_.rule().bound(region), keys.high <= limits.low ? Coverage::full : Coverage::partial);
  }

  void fill(const MaskRegion& tile, TileBits& bits) const override {
    const Ranking& ranks = ranking(tile.b, tile.h);
    for (Index i = 0; i < tile.queries(); ++i) {
      const Index limit = ranks.last_kept[tile.q_begin + i];
      bits.set_where(i, tile.keys(), [&](Index j) { return ranks.key_rank[tile.kv_begin + j] <= limit; });
    }
    bits &= base_.bitmap(tile);
  }

  bool varies_by_batch() const override { return batches_ > 1; }
  bool varies_by_head() const override { return heads_ > 1; }
  MaskTraits traits() const override { return base_.rule().traits(); }
  std::string describe() const override {
    return base_.is_given() ? fmt::format("top {} of {}", k_, base_.rule().describe()) : fmt::format("top {} keys", k_);
  }

 private:
  struct Ranking {
    RangeTable<Index> key_rank;   ///< [Lk].
    RangeTable<Index> last_kept;  ///< [Lq]: the rank of the query's k-th best key, or Lk where it has fewer.
  };

  const Ranking& ranking(Index b, Index h) const {
    return rankings_[(batches_ > 1 ? b : 0) * heads_ + (heads_ > 1 ? h : 0)];
  }

  Ranking rank(const BlockMask& blocks, const Tensor& values, Index b, Index h) const {
    const MaskShape& shape = base_.shape();
    std::vector<double> row(shape.kv_len);
    values.read({b, h}, row);
    RangeTable<Index> key_rank(ranks_of(row));
    std::vector<Index> last_kept(shape.q_len, shape.kv_len);
    std::vector<Index> keys;
    for (Index q_idx = 0; q_idx < shape.q_len; ++q_idx) {
      throw_if_interrupted();
      if (q_idx % mask_tile == 0) keys = candidates(blocks, blocks.row(b, h, q_idx / mask_tile), key_rank);
      Index kept = 0;
      const auto kth =
          std::ranges::find_if(keys, [&](Index key) { return base_.visible(b, h, q_idx, key) && ++kept == k_; });
      if (kth != keys.end()) last_kept[q_idx] = key_rank[*kth];
    }
    return {std::move(key_rank), RangeTable<Index>(std::move(last_kept))};
  }

  Mask base_;
  Index k_;
  Index batches_;
  Index heads_;
  std::vector<Ranking> rankings_;
};

}  // namespace

Mask top_k_mask(const Mask& base, const Tensor& key_values, Index k) {
  const MaskShape& shape = base.shape();
  const Dims dims{shape.batch, shape.heads, shape.kv_len};
  if (k < 1) throw InputError(fmt::format("top-k's k must be 1 or more, got {}", k));
  if (!key_values.broadcasts_to(dims)) {
    throw InputError(fmt::format("top-k's key values must broadcast to (batch, heads, Lk) = {}, got shape {}",
                                 format_dims(dims), format_dims(key_values.shape())));
  }
  if (std::ranges::any_of(key_values.values(), [](double value) { return std::isnan(value); })) {
    throw InputError("top-k's key values must not hold NaN, which has no rank");
  }
  return {shape, std::make_shared<TopKRule>(base, key_values.broadcast_to(dims), k)};
}

}  // namespace attnparity::inline call

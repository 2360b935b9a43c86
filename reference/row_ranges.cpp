#include "reference/row_ranges.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

namespace attnparity {
namespace {

/// 32 rows pay for reading K and V. Very long rows come fewer at a time, to bound the memory of their scores.
Index most_rows(const Shape& shape) {
  return static_cast<Index>(std::bit_floor<std::uint64_t>(std::clamp<Index>((1 << 20) / shape.kv_len, 1, 32)));
}

}  // namespace

void gather_ranges(const Shape& shape, Index first_head, Index head_count, Queries queries,
                   std::vector<RowRange>& ranges) {
  const Index b = first_head / shape.q_heads;
  std::vector<Index> all(queries.empty() ? shape.queries(b) : 0);
  std::iota(all.begin(), all.end(), 0);
  if (queries.empty()) queries = all;
  const Index most = most_rows(shape);
  for (auto begin = queries.begin(); begin != queries.end() && *begin < shape.queries(b);) {
    const auto tile_end =
        std::lower_bound(begin, queries.end(), std::min(round_up(*begin + 1, mask_tile), shape.queries(b)));
    const Index left = tile_end - begin;
    // Equal parts, in the sixes that a product takes at a time.
    const Index count = std::min({round_up(ceil_div(left, ceil_div(left, most)), 6), most, left});
    RowRange range{b, 0, *begin, count};
    for (Index i = 0; i < count; ++i) range.offsets.push_back(static_cast<std::uint8_t>(begin[i] - *begin));
    for (Index head = 0; head < head_count; head += range.heads) {
      range.h = first_head % shape.q_heads + head;
      range.heads = std::min(most / count, head_count - head);
      ranges.push_back(range);
    }
    begin += count;
  }
}

std::vector<RowRange> ranges_by_head(const Shape& shape, Index first_head, Index head_count, Queries queries) {
  std::vector<RowRange> ranges;
  for (Index head = first_head; head < first_head + head_count; ++head) gather_ranges(shape, head, 1, queries, ranges);
  return ranges;
}

std::vector<RowRange> single_rows(const Shape& shape, std::span<const Index> rows) {
  std::vector<RowRange> ranges;
  for (const Index row : rows) {
    const Index head = row / shape.q_len;
    ranges.push_back({head / shape.q_heads, head % shape.q_heads, row % shape.q_len, 1});
  }
  return ranges;
}

}  // namespace attnparity

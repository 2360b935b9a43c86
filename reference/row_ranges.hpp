#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "framework/call/problem/shape.hpp"

namespace attnparity {

/// Some queries of one tile of the mask, in one head or in consecutive heads that share K and V.
struct RowRange {
  Index b;
  Index h;
  Index q_begin;
  Index count;  ///< Of each head.
  Index heads = 1;
  std::vector<std::uint8_t> offsets = {};  ///< Of the queries from `q_begin`, unless they are consecutive.

  Index rows() const { return heads * count; }
  Index head(Index row) const { return h + row / count; }
  Index query(Index row) const { return q_begin + (offsets.empty() ? row % count : offsets[row % count]); }
  /// Among all rows of the call.
  Index number(const Shape& shape, Index row = 0) const {
    return (b * shape.q_heads + head(row)) * shape.q_len + query(row);
  }
};

/// Some ascending queries of each head; none stands for all.
using Queries = std::span<const Index>;

/// Appends the queries of `head_count` heads that share K and V, numbered b * Hq + h, in as few ranges as suit the
/// cache. Padding is left out.
void gather_ranges(const Shape& shape, Index first_head, Index head_count, Queries queries,
                   std::vector<RowRange>& ranges);
/// The same, but with one head in each, and in the order of the rows.
std::vector<RowRange> ranges_by_head(const Shape& shape, Index first_head, Index head_count, Queries queries = {});
/// A range for each of these rows, numbered (b * Hq + h) * Lq + q_idx.
std::vector<RowRange> single_rows(const Shape& shape, std::span<const Index> rows);

}  // namespace attnparity

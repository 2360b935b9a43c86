#pragma once

#include <vector>

#include "framework/judge/result.hpp"

namespace attnparity::inline judge {

/// At least `wanted` of `q_len` queries, in ascending order, or all if that leaves none out. They are runs of 32: the
/// first, the last, and seeded ones, half of which lie on the two sides of an edge between tiles.
std::vector<Index> sample_queries(Index q_len, Index wanted);

/// The queries of each head that are judged, where that is not all.
struct RowSample {
  std::vector<Index> queries;
  std::vector<Remark> remarks;  ///< For each result.
};

/// sample_queries(), and some of those at which `outputs` hold NaN or infinity or lie beyond the range of V. Nothing if
/// sample_queries() leaves no row out.
std::optional<RowSample> sample_rows(const Problem& problem, const Outputs& outputs, Index wanted);

/// dK and dV sum over every query, so a sample has no reference for them: it can find only NaN and infinity.
void judge_without_reference(Result& result, const Tensor& gradient, const Problem& problem);

}  // namespace attnparity::inline judge

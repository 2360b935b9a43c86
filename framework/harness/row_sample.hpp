#pragma once

#include <vector>

#include "framework/judge/result.hpp"
#include "framework/oracle/oracle.hpp"

namespace attnparity {

/// At least `wanted` of `q_len` queries, in ascending order, or all if that leaves none out. They are runs of 32: the
/// first, the last, and seeded ones, half of which lie on the two sides of an edge between tiles.
std::vector<Index> sample_queries(Index q_len, Index wanted);

/// As judge(), on those queries of every head. NaN and infinity are still sought in every row, and each result says
/// that it is of a sample. dK and dV, which sum over every query, are unsupported.
std::vector<Result> judge_sample(const Problem& problem, const OracleFactory& make_oracle, const Profile& profile,
                                 const Outputs& outputs, Index wanted);

}  // namespace attnparity

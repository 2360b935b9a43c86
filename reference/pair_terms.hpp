#pragma once

#include <span>
#include <vector>

#include "reference/backward_strip.hpp"

namespace attnparity {

/// One visible pair, as a term x y of a gradient's row.
struct PairTerm {
  const double* y;
  const QueryStats* query;
  Index head;
  Index position;  ///< Of the key in dQ, and of the query in dK and dV.
  double x;
  double p;
  double dp;
  double sloped;  ///< p * slope: what an error of dP or delta is multiplied by. 0 in dV.
  double tilt;    ///< p * (dP - delta) * the half-width of the slope. 0 in dV.
  double score;
  double width;
  double flipped;  ///< How far x moves with PairRow::moved.
  double dp_width;
};

/// The terms of one row of a gradient, in order. They point into `head`, which is that row's, and into `queries`.
std::vector<PairTerm> pair_terms(const Problem& problem, const NoiseModel& model, const BackwardHead& head,
                                 Gradient gradient, std::span<const QueryStats> queries, Index row);

}  // namespace attnparity

#pragma once

#include "reference/key_sums.hpp"
#include "reference/packed_head.hpp"
#include "reference/strip_keys.hpp"

namespace attnparity {

/// What the rounding of P does to one row, beyond what independent weights of the normal range give.
struct WeightRounding {
  Channels noise;  ///< These two are as in RefinedRow, but with padded channels.
  Channels mass;
  Channels weighted_mass;     ///< [replicas]: the sum of p times its error, over the weights that are not small.
  Channels sampled_variance;  ///< Of the replicas.

  // Of the small weights, which are rounded to a fixed step.
  Channels small_variance;
  Channels small_worst_case;
  double small_mass = 0;  ///< The most by which their sum can be off.
  Channels lost;          ///< The most that a run of those which round to 0 holds.
};

/// A row by the columns of its strip, hidden keys too, as a kernel's tiles meet it.
struct RowColumns {
  const StripKeys& strip;
  const PackedRows& values;
  std::span<const double> p;
};

WeightRounding sample_weight_rounding(const NoiseModel& model, const RowKeys& row, const RowColumns& columns);

}  // namespace attnparity

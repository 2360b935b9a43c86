#pragma once

#include <vector>

#include "framework/base/core/random.hpp"
#include "framework/runs/check/comparison.hpp"

namespace attnparity::inline runs {

struct StackSpec {
  /// Every layer's shape, dtype, mask and score terms, with Lq = Lk. Its q, k, v and dout are not read.
  Problem pattern;
  Index layers;
  Random random;
};

/// Runs the backends through a seeded decoder, layer by layer, and adds to `report`:
/// - isolated results and pairs, on the Q, K and V of a stack whose attention is the reference, rounded once;
/// - if the pattern has a dout, isolated results for the gradients of a seeded, unit-normal dO at each layer;
/// - propagated pairs, and the amplification beside an all-fp64 stack;
/// - tolerances in both modes, if the comparison asks for them.
/// A backend that refuses, crashes or gives NaN ends its own curve there, with a note, and the rest goes on.
/// Returns, for each layer, the mismatch share of two stacks that differ by harmless rounding alone.
std::vector<double> run_stack(const StackSpec& spec, const Comparison& comparison, const OracleFactory& make_oracle,
                              Report& report, const Progress& progress = ignore_progress);

/// Roughly the memory that run_stack's decoder needs.
double stack_memory_bytes(const Shape& shape, Index backends);

}  // namespace attnparity::inline runs

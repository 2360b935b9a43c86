#pragma once

#include <vector>

#include "framework/core/random.hpp"
#include "framework/harness/comparison.hpp"

namespace attnparity {

struct StackSpec {
  Problem pattern;  ///< Every layer's shape, dtype, mask and score terms, with Lq = Lk. Its q, k and v are not read.
  Index layers;
  Random random;
};

/// Runs the backends through a seeded decoder, layer by layer, and adds to `report`:
/// - isolated results and pairs, on the Q, K and V of a stack whose attention is the reference, rounded once;
/// - propagated pairs, and the amplification beside an all-fp64 stack;
/// - tolerances in both modes, if the comparison asks for them.
/// A backend that refuses, crashes or gives NaN ends its own curve there, with a note, and the rest goes on.
/// Returns, for each layer, the mismatch share of two stacks that differ by harmless rounding alone.
std::vector<double> run_stack(const StackSpec& spec, const Comparison& comparison, const OracleFactory& make_oracle,
                              Report& report, const Progress& progress = ignore_progress);

/// Roughly the memory that run_stack's decoder needs.
double stack_memory_bytes(const Shape& shape, Index backends);

}  // namespace attnparity

#pragma once

#include "framework/call/problem/problem.hpp"

// The problems that probes ask. Each keeps the shapes, the strides and the mask, and has no dout.

namespace attnparity::inline explain {

/// V = 1: each element of the output is the sum of its row's weights.
Problem with_unit_values(const Problem& problem);
/// Channel c of the output is the weight of key `first_key` + c.
Problem with_one_hot_values(const Problem& problem, Index first_key);
/// Every key has the same value, whose channels differ in size and sign.
Problem with_one_value(const Problem& problem);
Problem with_value_offset(const Problem& problem, double offset);

/// Q = 0 and no score terms: a row weighs alike all the keys that it sees.
Problem with_equal_scores(const Problem& problem);
/// The same, with every score at about `level`. It comes from the first channel of Q and K, so it needs no bias.
Problem with_equal_scores_at(const Problem& problem, double level);
/// The same offset in every key adds a constant to each row's scores.
Problem with_key_offset(const Problem& problem, double offset);
/// With a bias that adds `constants` [B, Hq, Lq] to the rows' scores. The problem must have no bias of its own.
Problem with_row_constants(const Problem& problem, const Tensor& constants);

/// With 0 wherever the memory of Q, K and V holds no element of theirs.
Problem with_zeroed_gaps(const Problem& problem);
/// With the masks of the batch entries, and of the heads, in reverse order.
Problem with_reversed_masks(const Problem& problem);

}  // namespace attnparity::inline explain

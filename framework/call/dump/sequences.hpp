#pragma once

#include <vector>

#include "framework/call/storage/storage.hpp"

// Sequences that lie somewhere in a larger call: end to end in a batch of 1, or after their padding.

namespace attnparity::inline call {

/// Where in that call a sequence has its first query and its first key.
struct Origin {
  Index batch = 0;
  Index query = 0;
  Index key = 0;
};

/// Of a call whose queries and keys are both packed, as a batch of 1.
MaskShape shape_of_tokens(const Resolved& call);
std::vector<Origin> origins_in_tokens(const Resolved& call);

/// Each sequence's own part of `whole`. Its padding is hidden.
Mask mask_of_sequences(const MaskShape& shape, const Mask& whole, std::vector<Origin> origins);
/// The same for a tensor of [batch, heads, Lq, Lk]. Its padding is 0.
Tensor pairs_of_sequences(const MaskShape& shape, const Tensor& whole, const std::vector<Origin>& origins);

}  // namespace attnparity::inline call

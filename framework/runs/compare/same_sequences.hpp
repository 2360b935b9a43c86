#pragma once

#include "framework/runs/compare/trace.hpp"

// Two calls may hold the same sequences, one packed or paged, and the other padded and masked.

namespace attnparity::inline runs {

/// Whether their outputs have one shape, once any such padding is gone.
bool pair_up(const TracedCall& a, const TracedCall& b);

/// `call` without what the lengths of `other` show to be padding, on its right or its left; or else as it is. A key
/// that one of the remaining queries sees on the right is no padding. The result serves only to be compared.
TracedCall without_padding(const TracedCall& call, const TracedCall& other);

}  // namespace attnparity::inline runs

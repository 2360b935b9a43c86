#pragma once

#include <vector>

#include "framework/call/storage/storage.hpp"

// These need a paged call.

namespace attnparity::inline call {

/// The entries of a sequence's row of the table that are in use.
std::vector<Index> pages_of(const Resolved& call, Index b);
bool shares_pages(const Resolved& call);
/// The same keys in a new pool, where each sequence has its own pages, in order, and every unused slot holds 0.
Resolved with_ordered_pages(const Resolved& call);

}  // namespace attnparity::inline call

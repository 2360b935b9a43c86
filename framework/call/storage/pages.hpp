#pragma once

#include <vector>

#include "framework/call/storage/storage.hpp"

// All but live_pages() need a paged call.

namespace attnparity::inline call {

/// The entries of a sequence's row of the table that are in use.
std::vector<Index> pages_of(const Resolved& call, Index b);
/// The pages that may be copied or compared, ascending: all of a small pool, and else those in use.
std::vector<Index> live_pages(const Resolved& call);
/// Of those pages. The others are 0, and take no memory.
Tensor copy_of_pool(const Resolved& call, const Tensor& pool, DType dtype);
bool shares_pages(const Resolved& call);
/// The same keys in a new pool, where each sequence has its own pages, in order, and every unused slot holds 0.
Resolved with_ordered_pages(const Resolved& call);

}  // namespace attnparity::inline call

#pragma once

#include <boost/align/aligned_allocator.hpp>
#include <vector>

namespace attnparity::inline base {

/// Starts on a cache line, so that no vector load from it straddles two.
template <class T>
using AlignedVector = std::vector<T, boost::alignment::aligned_allocator<T, 64>>;

}  // namespace attnparity::inline base

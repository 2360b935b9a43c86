#pragma once

#include <cstdint>
#include <vector>

#include "framework/base/core/index.hpp"
#include "framework/base/core/random.hpp"

namespace attnparity::inline judge {

/// A pooled failure is confirmed on this many rows at most. They show a bias of z / 16 of a row's noise.
inline constexpr Index pooled_rows = 256;

/// One row from each of `most` equal parts, or all if there are no more.
inline std::vector<Index> pool_sample(const std::vector<Index>& rows, Index most = pooled_rows,
                                      std::uint64_t seed = 0) {
  const Index count = std::ssize(rows);
  if (count <= most) return rows;
  std::vector<Index> sample;
  for (Index i = 0; i < most; ++i) {
    const Index begin = i * count / most;
    sample.push_back(rows[begin + Random(seed).below(i, (i + 1) * count / most - begin)]);
  }
  return sample;
}

}  // namespace attnparity::inline judge

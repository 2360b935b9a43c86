#pragma once

#include <vector>

#include "framework/base/core/index.hpp"
#include "framework/base/core/random.hpp"

namespace attnparity::inline judge {

/// A pooled failure is confirmed on this many rows at most. They show a bias of z / 16 of a row's noise.
inline constexpr Index pooled_rows = 256;

/// One row from each of so many equal parts.
inline std::vector<Index> pool_sample(const std::vector<Index>& rows) {
  const Index count = std::ssize(rows);
  if (count <= pooled_rows) return rows;
  std::vector<Index> sample;
  for (Index i = 0; i < pooled_rows; ++i) {
    const Index begin = i * count / pooled_rows;
    sample.push_back(rows[begin + Random(0).below(i, (i + 1) * count / pooled_rows - begin)]);
  }
  return sample;
}

}  // namespace attnparity::inline judge

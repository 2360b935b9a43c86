#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "framework/base/core/index.hpp"

namespace attnparity::inline judge {

struct Batches {
  Index first;
  Index largest;
};

/// `shares` were measured against narrow budgets. Those above 1 are measured again by `refine`, which is given their
/// indices and returns their shares of the full budgets: worst first, in growing batches, until one stays above 1.
/// Returns the index of the largest share that stands. Suspects that were never reached are set to 0.
template <class Refine>
Index confirm(std::vector<double>& shares, Batches batches, Refine refine) {
  std::vector<Index> suspects;
  for (Index i = 0; i < std::ssize(shares); ++i) {
    if (shares[i] > 1) suspects.push_back(i);
  }
  std::ranges::stable_sort(suspects, std::greater{}, [&](Index i) { return shares[i]; });
  for (const Index i : suspects) shares[i] = 0;
  bool failed = false;
  for (Index begin = 0; begin < std::ssize(suspects) && !failed;) {
    const Index count = std::min({begin + batches.first, batches.largest, std::ssize(suspects) - begin});
    const std::vector<double> refined = refine(std::span<const Index>(suspects).subspan(begin, count));
    for (const double share : refined) {
      shares[suspects[begin++]] = share;
      failed = failed || share > 1;
    }
  }
  return std::ranges::max_element(shares) - shares.begin();
}

}  // namespace attnparity::inline judge

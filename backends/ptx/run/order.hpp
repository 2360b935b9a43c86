#pragma once

#include <numeric>

#include "framework/base/core/random.hpp"

namespace attnparity::ptx {

/// A permutation of 0 to count - 1: descending for seed 0, ascending for 1, and shuffled for the rest.
class Order {
 public:
  static constexpr std::uint64_t ascending = 1;

  Order(Index count, std::uint64_t seed) : count_(count) {
    if (seed == ascending || count > INT32_MAX) return;
    first_ = step_ = count - 1;
    if (seed == 0) return;
    const Random random(seed);
    first_ = random.below(0, count);
    step_ = 1 + random.below(1, count);
    while (std::gcd(step_, count) != 1) ++step_;
  }

  Index operator()(Index turn) const { return (first_ + turn * step_) % count_; }

 private:
  Index count_;
  Index first_ = 0;
  Index step_ = 1;
};

}  // namespace attnparity::ptx

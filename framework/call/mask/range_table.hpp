#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "framework/base/core/index.hpp"

namespace attnparity::inline call {

/// The values from `low` to `high`, both included.
template <class T>
struct Interval {
  T low;
  T high;

  bool is_point() const { return low == high; }
  bool contains(T value) const { return low <= value && value <= high; }
  bool overlaps(const Interval& other) const { return low <= other.high && other.low <= high; }
  Interval hull(const Interval& other) const { return {std::min(low, other.low), std::max(high, other.high)}; }
};

/// A list of values that gives the least and greatest of any range of them in logarithmic time, from a segment tree
/// whose leaves are short runs. Ranges that hold a NaN have no meaningful answer.
template <class T>
class RangeTable {
 public:
  RangeTable() = default;
  explicit RangeTable(std::vector<T> values)
      : values_(std::move(values)), leaves_(std::ssize(values_) / leaf_size), tree_(2 * leaves_) {
    for (Index leaf = 0; leaf < leaves_; ++leaf) {
      tree_[leaves_ + leaf] = scan(leaf * leaf_size, (leaf + 1) * leaf_size, point(leaf * leaf_size));
    }
    for (Index node = leaves_ - 1; node > 0; --node) tree_[node] = tree_[2 * node].hull(tree_[2 * node + 1]);
  }

  T operator[](Index position) const { return values_[position]; }

  /// Of the positions [begin, end), which are at least one.
  Interval<T> range(Index begin, Index end) const {
    const Index first_leaf = ceil_div(begin, leaf_size);
    const Index end_leaf = end / leaf_size;
    if (first_leaf >= end_leaf) return scan(begin, end, point(begin));
    Interval<T> found = scan(end_leaf * leaf_size, end, scan(begin, first_leaf * leaf_size, point(begin)));
    for (Index left = leaves_ + first_leaf, right = leaves_ + end_leaf; left < right; left /= 2, right /= 2) {
      if (left % 2 == 1) found = found.hull(tree_[left++]);
      if (right % 2 == 1) found = found.hull(tree_[--right]);
    }
    return found;
  }

 private:
  static constexpr Index leaf_size = 16;

  Interval<T> point(Index position) const { return {values_[position], values_[position]}; }
  Interval<T> scan(Index begin, Index end, Interval<T> found) const {
    for (Index position = begin; position < end; ++position) found = found.hull(point(position));
    return found;
  }

  std::vector<T> values_;
  Index leaves_ = 0;
  std::vector<Interval<T>> tree_;
};

}  // namespace attnparity::inline call

#pragma once

#include <atomic>
#include <catch2/catch_test_macros.hpp>
#include <string>
#include <vector>

#include "framework/base/core/random.hpp"
#include "framework/base/tensor/tensor.hpp"
#include "framework/call/mask/audit.hpp"

namespace attnparity::testing {

inline Tensor tensor_of(DType dtype, const Dims& shape, const std::vector<double>& values) {
  return Tensor::from_values(dtype, shape, values);
}

/// Whole numbers from `low` to `high`, in runs of `run` equal ones.
inline Tensor random_labels(DType dtype, const Dims& shape, const Random& random, Index low, Index high,
                            Index run = 1) {
  std::vector<double> values(element_count(shape));
  for (Index i = 0; i < std::ssize(values); ++i) values[i] = low + random.below(i / run, high - low + 1);
  return tensor_of(dtype, shape, values);
}

/// One head of a small mask, as "#.. ##. ###".
inline std::string picture(const Mask& mask, Index b = 0, Index h = 0) {
  std::string text;
  for (Index q_idx = 0; q_idx < mask.shape().q_len; ++q_idx) {
    if (q_idx > 0) text += ' ';
    for (Index kv_idx = 0; kv_idx < mask.shape().kv_len; ++kv_idx)
      text += mask.visible(b, h, q_idx, kv_idx) ? '#' : '.';
  }
  return text;
}

inline bool same_pairs(const Mask& a, const Mask& b) {
  const MaskComparison comparison = compare_masks(a, "a", b, "b");
  return comparison.pairs > 0 && comparison.only_in_a == 0 && comparison.only_in_b == 0;
}

/// Passes each question on to another mask's rule, and counts them.
class CountingRule : public MaskRule {
 public:
  explicit CountingRule(const Mask& mask) : mask_(mask) {}

  bool visible(Index b, Index h, Index q_idx, Index kv_idx) const override {
    ++pairs;
    return mask_.visible(b, h, q_idx, kv_idx);
  }
  Coverage bound(const MaskRegion& region) const override {
    ++bounds;
    return mask_.rule().bound(region);
  }
  void fill(const MaskRegion& tile, TileBits& bits) const override {
    ++fills;
    mask_.rule().fill(tile, bits);
  }
  bool varies_by_batch() const override { return mask_.rule().varies_by_batch(); }
  bool varies_by_head() const override { return mask_.rule().varies_by_head(); }
  std::string describe() const override { return mask_.rule().describe(); }

  mutable std::atomic<Index> pairs = 0;
  mutable std::atomic<Index> bounds = 0;
  mutable std::atomic<Index> fills = 0;

 private:
  Mask mask_;
};

}  // namespace attnparity::testing

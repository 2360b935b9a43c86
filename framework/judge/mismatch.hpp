#pragma once

#include "framework/base/tensor/tensor.hpp"

namespace attnparity::inline judge {

/// The test of torch.testing.assert_close: |a - b| <= atol + rtol |b|.
struct Closeness {
  double atol = 1e-3;
  double rtol = 1e-2;
};

/// How two results differ. NaN is a mismatch, and makes both maxima infinite.
struct Mismatch {
  Closeness closeness;
  Index elements = 0;
  Index mismatches = 0;
  double mismatch_fraction = 0;
  double max_abs = 0;
  double max_rel = 0;  ///< Over the elements where b is not 0.
  double rel_l2 = 0;   ///< |a - b| / |b|.
  bool bit_identical = false;
};

/// `a` and `b` have one shape, and any dtypes and strides.
Mismatch measure_mismatch(const Tensor& a, const Tensor& b, const Closeness& closeness = {});

}  // namespace attnparity::inline judge

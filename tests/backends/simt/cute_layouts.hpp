#pragma once

namespace attnparity::testing {

/// For each lane and each of its values, that value's place in a matrix. CuTe's headers define CUDA's keywords,
/// as the executor's do, so they stay in a file of their own.
struct CuteLayouts {
  int a[32][8];  ///< m + 16 k.
  int b[32][4];  ///< n + 8 k.
  int c[32][4];  ///< m + 16 n.
  /// 8 x the lane that names the row + the column.
  int ldmatrix[32][8];
  int ldmatrix_transposed[32][8];
};

const CuteLayouts& cute_layouts();

}  // namespace attnparity::testing

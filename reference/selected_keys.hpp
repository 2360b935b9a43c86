#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "framework/base/linalg/gemm.hpp"

// A budget's sums over the heavy keys of each row, which differ from row to row and so are no matrix product.
namespace attnparity::selection {

/// Some keys of one row.
struct SelectedKeys {
  std::vector<float> p;
  std::vector<std::int32_t> rows;  ///< Of V, from the first chunk on.
  Index count = 0;
};
/// Those whose p is above `least`. The p are those of `chunks`, one after another.
void select_keys(std::span<const float> p, std::span<const Index> chunks, float least, SelectedKeys& selected);
/// Adds sum p |v| and sum p^2 v^2 over the keys of each row. `values` begins at their first chunk, and what follows it
/// is fetched.
void sum_selected(std::span<const SelectedKeys> rows, MatrixView<const float> values, MatrixView<float> magnitudes,
                  MatrixView<float> squares);

}  // namespace attnparity::selection

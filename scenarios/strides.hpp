#pragma once

#include <set>
#include <string>

#include "framework/call/dump/layout.hpp"

namespace attnparity {

enum class View {
  contiguous,
  transposed,  ///< The length and dim axes change places in memory.
  sliced,      ///< Part of a larger buffer of NaN: every other token, and rows that start off alignment.
  padded,      ///< The start of a longer buffer of NaN, as in a KV cache with unused slots.
  fused,       ///< The middle third of each row of a buffer of NaN, as from one projection to Q, K and V.
  broadcast,   ///< K and V have stride 0 along batch and heads, and so repeat their first head.
};

/// How tensors lie in memory. Their axes stay (batch, heads, length, dim).
struct Strides {
  Layout layout = layouts.front();
  View view = View::contiguous;
  std::set<std::string> operands = {"q", "k", "v"};  ///< Those that lie so, of these and "dout". The others are packed.

  bool operator==(const Strides&) const = default;
};

/// `values`, as the operand of that name lies in memory.
Tensor store(const std::string& operand, const Tensor& values, const Strides& strides);

}  // namespace attnparity

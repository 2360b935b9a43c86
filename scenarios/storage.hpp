#pragma once

#include "framework/call/dump/layout.hpp"
#include "scenarios/generators.hpp"

namespace attnparity {

enum class View {
  contiguous,
  transposed,  ///< The length and dim axes change places in memory.
  sliced,      ///< Part of a larger buffer of NaN: every other token, and rows that start off alignment.
  padded,      ///< The start of a longer buffer of NaN, as in a KV cache with unused slots.
  broadcast,   ///< K and V have stride 0 along batch and heads, and so repeat their first head.
};

/// How Q, K and V lie in memory. Their axes stay (batch, heads, length, dim).
struct Storage {
  Layout layout = layouts.front();
  View view = View::contiguous;

  bool operator==(const Storage&) const = default;
};

Inputs store(const Inputs& inputs, const Storage& storage);

}  // namespace attnparity

// The launch templates choose among thousands of kernels, and each takes nvcc many seconds. This makes them compile
// only those in the array `compiled`, which a file defines before it includes a launch template.
#pragma once

#include <cutlass/numeric_types.h>

#include <cstddef>
#include <type_traits>

#include "passes.cuh"
#include "static_switch.h"

enum Feature : unsigned {
  fp16 = 0,
  bf16 = 1 << 0,
  causal = 1 << 1,
  window = 1 << 2,
  alibi = 1 << 3,
  softcap = 1 << 4,
  dropout = 1 << 5,
  whole_tiles = 1 << 6,  // Both lengths are multiples of the tile's.
  narrow_head = 1 << 7,  // The head dim is below the tile's.
  never = 1 << 8,        // The plugin does not ask for the weights, or append to a cache.
  split = 1 << 9,
};

struct TileShape {
  int head_dim, queries, keys;
};

struct Variant {
  TileShape tile;
  unsigned features;
};

// The templates use the general kernel for whole tiles beside a window, ALiBi or a narrow head, and for ALiBi at any
// head dim.
constexpr unsigned distinguishing(unsigned features) {
  if (features & (window | alibi | narrow_head)) features &= ~whole_tiles;
  return features & alibi ? features & ~narrow_head : features;
}

template <typename Traits, std::size_t count>
constexpr bool is_among(const Variant (&variants)[count], unsigned features) {
  if (std::is_same_v<typename Traits::Element, cutlass::bfloat16_t>) features |= bf16;
  for (const Variant& variant : variants) {
    const TileShape tile = variant.tile;
    const bool same_tile =
        tile.head_dim == Traits::kHeadDim && tile.queries == Traits::kBlockM && tile.keys == Traits::kBlockN;
    if (same_tile && variant.features == distinguishing(features)) return true;
  }
  return false;
}

// Switches that only some of the templates have. There, their own constants hide these.
constexpr bool Is_dropout = false, ReturnSoftmaxConst = false, Split = false, Append_KV = false;

// This is the innermost switch of each template, so all the others' constants are in scope.
#undef SOFTCAP_SWITCH
#define SOFTCAP_SWITCH(CONDITION, NAME, ...)                                                                         \
  BOOL_SWITCH(CONDITION, NAME, [&] {                                                                                 \
    constexpr unsigned features = Is_causal * causal | Is_local * window | Has_alibi * alibi | NAME * softcap |      \
                                  Is_dropout * dropout | IsEvenMNConst * whole_tiles | !IsEvenKConst * narrow_head | \
                                  (ReturnSoftmaxConst || Append_KV) * never | Split * split;                         \
    if constexpr (is_among<Kernel_traits>(compiled, features)) {                                                     \
      __VA_ARGS__();                                                                                                 \
    } else {                                                                                                         \
      throw Unsupported("its kernel for this dtype, head dim, mask and score was not compiled");                     \
    }                                                                                                                \
  })

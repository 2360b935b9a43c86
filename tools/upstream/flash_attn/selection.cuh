// The launch templates choose among thousands of kernels, and each takes nvcc many seconds. This makes them compile
// only those for which `is_compiled` holds, which a file defines before it includes a launch template.
#pragma once

#include <cutlass/numeric_types.h>

#include <type_traits>

#include "passes.cuh"
#include "static_switch.h"

enum Feature : unsigned {
  causal = 1 << 0,
  window = 1 << 1,
  alibi = 1 << 2,
  softcap = 1 << 3,
  dropout = 1 << 4,
  whole_tiles = 1 << 5,  // Both lengths are multiples of the tile's.
  narrow_head = 1 << 6,  // The head dim is below the tile's.
  never = 1 << 7,        // The plugin does not ask for the weights, or append to a cache.
  split = 1 << 8,
};

// The templates use the general kernel for whole tiles beside a window, ALiBi or a narrow head, and for ALiBi at any
// head dim.
constexpr unsigned distinguishing(unsigned features) {
  if (features & (window | alibi | narrow_head)) features &= ~whole_tiles;
  return features & alibi ? features & ~narrow_head : features;
}

// Of the forward and backward passes: each mask in every dtype and head dim, and more in bf16 at 64.
template <typename Traits>
constexpr bool is_selected(unsigned features) {
  const unsigned more = features & ~(causal | window);
  const bool has_window = features & window, is_causal = features & causal;
  if (has_window && is_causal) return false;
  if (more == 0) return true;
  if (Traits::kHeadDim != 64 || !std::is_same_v<typename Traits::Element, cutlass::bfloat16_t>) return false;
  // Under causal ALiBi it adds a constant to each row's scores, so its LSE is not the call's.
  return more == whole_tiles || more == narrow_head || more == softcap || (more == alibi && !is_causal) ||
         (more == dropout && !has_window);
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
    if constexpr (is_compiled<Kernel_traits>(distinguishing(features))) {                                            \
      __VA_ARGS__();                                                                                                 \
    } else {                                                                                                         \
      throw Unsupported("its kernel for this dtype, head dim, mask and score was not compiled");                     \
    }                                                                                                                \
  })

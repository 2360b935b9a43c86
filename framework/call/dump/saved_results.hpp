#pragma once

#include <vector>

#include "framework/call/dump/call_tensors.hpp"

namespace attnparity::inline call {

/// One of q, k and v as its file has it.
struct SavedInput {
  Tensor view;  ///< bhsd, or a pool.
  Layout layout;
};

/// Adds a layer's outputs, LSEs, gradients and dout to `tensors`, which has its call. Throws InputError.
void read_results(const LayerReader& reader, const CallSettings& settings, const std::vector<SavedInput>& inputs,
                  CallTensors& tensors);

}  // namespace attnparity::inline call

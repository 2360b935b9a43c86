#pragma once

#include <string>

#include "framework/record/model.hpp"

namespace attnparity::inline record {

/// "layer 3 (model.layers.3.self_attn)", or "layer 3" for no module.
inline std::string layer_name(Index layer, const std::string& module) {
  return "layer " + std::to_string(layer) + (module.empty() ? "" : " (" + module + ")");
}

inline std::string layer_name(Index layer, const ModelRecord& model) {
  return layer_name(layer, layer >= 0 && layer < std::ssize(model.layers) ? model.layers[layer] : "");
}

}  // namespace attnparity::inline record

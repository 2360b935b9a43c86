#pragma once

#include <string>
#include <vector>

#include "framework/call/dump/layers.hpp"

namespace attnparity::inline call {

/// Names as a list for a sentence. Three or more of one pattern become one item: "layers.*.hidden".
std::string list_names(const std::vector<std::string>& names);

/// Notes that name every tensor and setting of `dump` that is not in `used`.
std::vector<std::string> unused_notes(const Dump& dump, const LayerReader::Used& used);

}  // namespace attnparity::inline call

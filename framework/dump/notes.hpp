#pragma once

#include <string>
#include <vector>

#include "framework/dump/layers.hpp"

namespace attnparity {

/// Names as a list for a sentence. Three or more of one pattern become one item: "layers.*.hidden".
std::string list_names(const std::vector<std::string>& names);

// A note would be too little for what was surely meant to count: the verdict would not be of what was asked. So these
// two throw InputError if a file holds such a thing that is not in `used`.
void refuse_unread_settings(const Dump& dump, const LayerReader::Used& used);
void refuse_unjudged_outputs(const Dump& dump, const LayerReader::Used& used);

/// Notes that name every tensor and setting of `dump` that is not in `used`.
std::vector<std::string> unused_notes(const Dump& dump, const LayerReader::Used& used);

}  // namespace attnparity

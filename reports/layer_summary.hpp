#pragma once

#include <string>
#include <vector>

#include "framework/record/report.hpp"

namespace attnparity {

/// Two runs, a row for each layer: its name, how the real runs mismatch, each one's error beside the noise band, and
/// how far they are apart with the rounding taken out. It has no rows for a report of anything else.
struct LayerSummary {
  std::string title;
  std::vector<std::string> columns;  ///< The first two hold the layer and its module.
  std::vector<std::vector<std::string>> rows;
};

/// With more layers than `most_rows`, evenly spaced ones stand for them, and the first that differs.
LayerSummary summarise_layers(const Report& report, Index most_rows);

}  // namespace attnparity

#pragma once

#include <optional>
#include <span>
#include <vector>

#include "framework/explain/probes/readout.hpp"

// The shape of the gap between readings and their references. It words a departure that the judge has found, and
// decides no verdict.

namespace attnparity::inline explain {

/// Neighbouring readings that are all, within their tolerances, one factor times their references.
struct RatioRun {
  Index first = 0;  ///< Positions, both included.
  Index last = 0;
  Index count = 0;
  double factor = 1;
};

/// The fewest runs that cover the readings, which are finite. Those that are lost in their tolerance are left out.
std::vector<RatioRun> equal_ratio_runs(std::span<const Reading> readings);

/// Whether the runs are as long as tiles or splits of keys would make them. Wrong scores change from key to key.
bool are_tiles(std::span<const RatioRun> runs);

/// The factor that takes the reference's logits to the backend's, up to a constant in each row, if it leaves only
/// noise and is not itself noise. `rows` hold weights.
std::optional<double> logit_factor(std::span<const std::vector<Reading>> rows);

}  // namespace attnparity::inline explain

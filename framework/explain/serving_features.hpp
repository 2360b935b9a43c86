#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "framework/call/problem/problem.hpp"

namespace attnparity::inline explain {

/// Something that a plain call lacks, and that probes and the shrinker try a call without.
struct ServingFeature {
  std::string_view noun;  ///< Follows "without".
  std::optional<Problem> (*remove)(const Problem&);

  /// The same values without it. Nothing if the call lacks it, cannot do without it, or is too large to copy.
  std::optional<Problem> taken_from(const Problem& problem) const;
};

/// In the order in which to take them away.
std::span<const ServingFeature> serving_features();

/// Whether the operands fit in 512 MB of fp64, with all their padding.
bool is_cheap_to_pad(const Problem& problem);

}  // namespace attnparity::inline explain

#pragma once

#include <span>
#include <string>

#include "framework/call/problem/cut.hpp"
#include "framework/explain/probes/ratios.hpp"

namespace attnparity::inline explain {

/// Sentences on what probes read out, in the numbers of the problem that `origin` was cut from.
class Wording {
 public:
  explicit Wording(const Cut& origin) : origin_(origin) {}

  /// "Row 200 of batch 0, head 1".
  std::string row(const RowId& at) const;
  /// `keys` were read under equal scores; `complete` if they are all the keys.
  std::string wrong_keys(const RowId& at, std::span<const Reading> keys, bool complete) const;
  std::string wrong_channel(const RowId& at, std::span<const Reading> channels) const;
  std::string scaled_logits(const RowId& at, double factor) const;
  std::string scaled_weights(const RowId& at, std::span<const RatioRun> runs) const;

  // These two continue a paragraph, so they begin with a space.

  /// The few logits that are furthest off; empty if none can be read. `lse` is the reference's.
  std::string logits(std::span<const Reading> keys, double lse) const;
  /// `worst` is of the output under V = 1.
  std::string total_weight(const RowId& at, const WorstElement& worst) const;

 private:
  std::string key_range(Index first, Index last) const;
  std::string key_list(std::span<const Index> keys) const;

  Cut origin_;
};

}  // namespace attnparity::inline explain

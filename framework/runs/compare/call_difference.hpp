#pragma once

#include <algorithm>
#include <array>
#include <string>

#include "framework/record/model.hpp"
#include "framework/runs/compare/trace.hpp"

namespace attnparity::inline runs {

/// Relative L2 distances between two calls of one output shape, or limits on them. Rows and keys that either call
/// leaves out count for nothing, and grouped heads equal their repeats.
struct CallDistances {
  double q = 0;
  double k = 0;
  double v = 0;
  /// Of a sample of rows, each less its mean. It is blind to what changes no weight, such as the order of Q's and K's
  /// channels, or a scale that is folded into Q.
  double scores = 0;
  double out = 0;
  /// The larger of those of the sums of the keys, and of the values, that the last query sees. It is blind to their
  /// slots in a cache.
  double key_sums = 0;
  bool masks_differ = false;     ///< In a row that sees a key in both.
  bool rows_differ = false;      ///< Some row sees a key in only one.
  bool storage_differs = false;  ///< See stated_storage_difference().

  /// Whether K and V differ only in which slots hold them.
  bool has_moved_keys(const CallDistances& limits) const {
    const double limit = std::max(limits.k, limits.v);
    return std::min(k, v) > limit && std::max(key_sums, out) <= limit;
  }
  bool exceeds(const CallDistances& limits) const {
    return rows_differ || storage_differs || out > limits.out ||
           (!has_moved_keys(limits) && (masks_differ || scores > limits.scores || v > limits.v));
  }
};

CallDistances measure_calls(const TracedCall& a, const TracedCall& b);

/// Whether they state another scale, by more than `roundoff` and with nothing in Q or K to make up for it, or two
/// softcaps.
bool state_other_scores(const Problem& a, const Problem& b, double roundoff);

/// In a row that sees a key in both.
bool have_other_masks(const TracedCall& a, const TracedCall& b);

struct Difference {
  FirstDifference place;
  std::string text;  ///< "At layer 0 (attn): V agrees; Q and K differ, by 0.3 and 0.3."
};

/// For two calls that differ: the first of mask, scale, softcap, bias, q, k, v and out that does. `names` are the
/// runs'.
Difference name_difference(const TracedCall& a, const TracedCall& b, const std::array<std::string, 2>& names,
                           const CallDistances& limits);

}  // namespace attnparity::inline runs

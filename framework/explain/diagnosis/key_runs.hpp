#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "framework/explain/diagnosis/effort.hpp"
#include "framework/explain/diagnosis/misfit.hpp"

namespace attnparity::inline explain {

/// Keys [begin, end) of each row, counted from its anchor, whose weights are all multiplied by one factor.
struct KeyRun {
  /// Key 0; the key at the query's own position; the first key that the row sees; and the one after its last.
  enum class Anchor { zero, query, first, end };
  static constexpr Index open = Index{1} << 40;  ///< A bound beyond every key.

  Index begin = 0;
  Index end = 0;
  double factor = 0;
  bool hidden = false;  ///< It holds the keys that the mask hides, which then leak. Otherwise, those that it shows.
  Anchor anchor = Anchor::zero;
  Index tile = 1;    ///< The anchor is rounded down to a multiple of this.
  Index period = 0;  ///< If not 0, the run repeats.

  /// Calls visit(first, end) for each stretch of its keys, in a row that sees `seen`.
  void for_each(const RowCall& call, const KeySpan& seen, const auto& visit) const {
    const Index at = std::array{Index{0}, call.diagonal, seen.first, seen.last + 1}[static_cast<int>(anchor)];
    for (Index from = at / tile * tile; from + begin < call.key_count(); from += period > 0 ? period : 2 * open) {
      if (from + end > 0) visit(std::max<Index>(from + begin, 0), std::min(from + end, call.key_count()));
    }
  }
  bool is_exact() const { return factor == std::round(factor); }
};

using KeyRuns = std::vector<KeyRun>;

void reweigh(RowCall& call, const KeyRuns& runs);

/// "keys 208-239".
std::string describe_keys(const KeyRun& run, const Shape& shape);
/// "The softmax loses keys 208-239."
std::string describe(const KeyRuns& runs, const Shape& shape);

/// The fewest and plainest runs that explain most of the rows' errors; none where no run does better than chance.
KeyRuns fit_key_runs(std::vector<WeighedRow> rows, Effort& effort);

/// The few adjacent keys, if any, whose weights, free in each row, bring each row's misfit down to `noise`.
std::optional<KeySpan> fit_key_span(const std::vector<WeighedRow>& suspects, double noise);

}  // namespace attnparity::inline explain

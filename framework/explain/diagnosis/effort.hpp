#pragma once

#include <algorithm>

#include "framework/explain/diagnosis/failure.hpp"

namespace attnparity::inline explain {

/// What the search for a cause may still do. It is counted in predictions of one row, never by the clock, so a cause
/// does not depend on the machine. The first phase has no limit, and the later ones get what it leaves.
class Effort {
 public:
  /// About as long as the check took on two cores, or a quarter of a second.
  explicit Effort(const Failure& failure);

  void spend(double rows) {
    left_ -= rows;
    in_phase_ -= rows;
  }
  /// Whoever is told no drops some work.
  bool is_left() {
    was_short_ = was_short_ || (is_short_ && !(in_phase_ > 0));
    return in_phase_ > 0;
  }
  /// It may take the `most` rows that are of use, or that share of what is left, but at least `least`.
  void begin_phase(double most, double share, double least = 0) {
    in_phase_ = std::clamp(share * left_, least, most);
    is_short_ = in_phase_ < most;
  }
  /// For a search that is likely to succeed.
  void renew() { left_ = 4 * whole_; }
  /// Whether work was dropped that a smaller call would have had.
  bool was_short() const { return was_short_; }

 private:
  double whole_;
  double left_;
  double in_phase_ = infinity;
  bool is_short_ = false;
  bool was_short_ = false;
};

/// The check's own work, in rows that see every key.
Index check_rows(const Failure& failure);
/// Roughly, in cycles of one core with AVX2, as measured on a Zen 3.
double check_cycles(const Failure& failure);
/// Work below this is quick, however small the call.
inline constexpr double quick_cycles = 8e8;

}  // namespace attnparity::inline explain

#pragma once

#include <algorithm>

#include "framework/explain/diagnosis/symptoms.hpp"

namespace attnparity::inline explain {

/// What the search for a cause may still do. It is counted in predictions of one row, never by the clock, so a cause
/// does not depend on the machine. Running out admits no guess.
class Effort {
 public:
  /// About as long as the check took on two cores, or a quarter of a second.
  explicit Effort(const Failure& failure);

  void spend(double rows) {
    in_all_ -= rows;
    in_phase_ -= rows;
  }
  bool is_left() const { return std::min(in_all_, in_phase_) > 0; }
  bool is_used_up() const { return !(in_all_ > 0); }
  /// The next phase may take so many rows, and that share of what is left.
  void begin_phase(double rows, double share = 1) { in_phase_ = std::min(rows, share * in_all_); }
  /// It takes little to finish what has been found, or to test one guess.
  void grant(double rows) { in_phase_ = in_all_ = std::max(in_all_, rows); }

 private:
  double in_all_;
  double in_phase_ = infinity;
};

/// The check's own work, in rows that see every key.
Index check_rows(const Failure& failure);
/// Roughly, in cycles of one core with AVX2, as measured on a Zen 3.
double check_cycles(const Failure& failure);
/// Work below this is quick, however small the call.
inline constexpr double quick_cycles = 8e8;

}  // namespace attnparity::inline explain

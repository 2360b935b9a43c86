#pragma once

#include <set>
#include <string>
#include <vector>

#include "framework/runs/gate/axis.hpp"

// From cases that failed and cases that passed to the few rules that tell them apart.

namespace attnparity::inline runs {

struct Outcomes {
  std::vector<Traits> failed;
  std::vector<Traits> passed;
};

/// Something that a case's level on one axis may satisfy.
struct Rule {
  /// From the simplest.
  enum class Form { kinds, at_least, at_most, sizes, residue, power_of_two, no_power_of_two, other_sizes };

  const Axis* axis = nullptr;
  Form form = Form::kinds;
  std::set<Level> levels = {};  ///< The kinds or sizes that it admits. Of other_sizes, those that it does not.
  Index least = 0;              ///< Of the size, or of its residue.
  Index most = 0;
  Index modulus = 1;

  bool admits(const Level& level) const;
  bool admits(const Traits& traits) const;
};

bool admit(const std::vector<Rule>& rules, const Traits& traits);

/// Few rules that all the failures of the `experiments` satisfy, and that rule out as many of their passes as can be.
/// Between rules that do equally well, the cases of the `run` decide. They are no more than that, since one of them may
/// pass for being blind to the fault, or fail for another.
std::vector<Rule> learn_rules(const std::vector<const Axis*>& axes, const Outcomes& experiments, const Outcomes& run);

/// Sizes that would put `rule`, one of `rules`, to the test: at its edges and inside it. `base` is one that failed.
std::vector<Index> sizes_to_try(const Rule& rule, const std::vector<Rule>& rules, const Outcomes& experiments,
                                Index base);

/// What follows "only with": "Lk mod 8 = 5".
std::string describe(const Rule& rule);

}  // namespace attnparity::inline runs

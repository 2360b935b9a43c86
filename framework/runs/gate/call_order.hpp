#pragma once

#include <optional>
#include <span>
#include <string>

#include "framework/runs/gate/experiments.hpp"

namespace attnparity::inline runs {

/// How a failure depends on the calls before it.
struct CallOrder {
  /// A case that fails whatever went before, to experiment on. It may hold its own earlier call.
  std::optional<GateCase> failing = {};
  std::string earlier_case = {};  ///< Of the run, if the failure needs it.
  std::string finding = {};       ///< Without `failing`, a sentence on what is known.
  std::vector<Condition> conditions = {};
};

/// `before` are the cases that ran before `first`, in order.
CallOrder find_call_order(const Observed& first, std::span<const Observed> before, const std::vector<Axis>& axes,
                          Experiments& experiments);

}  // namespace attnparity::inline runs

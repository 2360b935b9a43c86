#pragma once

#include <string>
#include <vector>

#include "framework/record/report.hpp"

// The short answer of a gate, which the terminal, Markdown and HTML each lay out.

namespace attnparity {

struct GateLine {
  std::string label;  ///< Of at most 8 letters.
  std::string text;
  bool is_command = false;
};

/// Failures that share their conditions, or objections of one kind.
struct GateProblem {
  std::string title;
  std::vector<GateLine> lines;
};

/// Each backend's largest comes before any backend's second. The report must be a gate's.
std::vector<GateProblem> gate_problems(const Report& report);

/// Known failures, the changes against a baseline, what was required of the bits, and why cases were not tested.
std::vector<GateLine> gate_facts(const Report& report);

}  // namespace attnparity

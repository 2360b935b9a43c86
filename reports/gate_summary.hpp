#pragma once

#include <string>
#include <vector>

#include "framework/record/report.hpp"

// What the formats for people say about a run of the gate.

namespace attnparity {

/// A sentence about one backend.
struct BackendLine {
  std::string backend;
  std::string text;
};

struct GateSection {
  std::string title;
  std::vector<BackendLine> lines;  ///< Never empty.
};

/// The baseline, repeatability and batch invariance, and what could not be tested. None for another kind of report.
std::vector<GateSection> summarise_gate(const Report& report);

/// The results, with the gate's objections among them as failures.
std::vector<Result> results_with_objections(const Report& report);

}  // namespace attnparity

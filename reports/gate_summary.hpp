#pragma once

#include <string>
#include <vector>

#include "reports/summary.hpp"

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

/// "less accurate".
const char* change_phrase(Change change);
/// Those in which a verdict or the error changed, or a failure stayed: the worst first, and gains after losses.
Group<BaselineComparison> notable_changes(const GateRecord& gate);

std::vector<BackendLine> known_lines(const Report& report);
std::vector<BackendLine> baseline_lines(const GateRecord& gate);
std::vector<BackendLine> consistency_lines(const GateRecord& gate);
/// Several for a backend, the commonest reason first.
std::vector<BackendLine> untested_lines(const Report& report);

/// What failures share, the baseline, repeatability and batch invariance, and what could not be tested. None for
/// another kind of report.
std::vector<GateSection> summarise_gate(const Report& report);

/// The results, with the gate's objections among them as failures.
std::vector<Result> results_with_objections(const Report& report);

}  // namespace attnparity

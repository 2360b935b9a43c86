#pragma once

#include <string>
#include <vector>

#include "framework/record/report.hpp"

// The table of each backend's largest errors, before it is laid out.

namespace attnparity {

/// One tensor of one backend, over all cases and layers. The errors are the largest among its judged results.
struct BackendSummary {
  const Result* first = nullptr;
  Index ran = 0;  ///< All but the unsupported.
  Index judged = 0;
  Index passed = 0;
  Index failed = 0;
  double max_abs = 0;
  double rel_l2 = 0;
  double max_row_ulp = 0;
  double budget_used = 0;
};

/// Those with a failure come first.
std::vector<BackendSummary> summarise_backends(const Report& report);

/// "56/56", of those that ran, or "not run".
std::string passed_figure(const BackendSummary& summary);

/// How to read the figures of a budget.
inline constexpr const char* budget_legend =
    "A budget is what rounding can explain: above 1 fails, and correct kernels often come near 1.";

/// "-" for any tensor but the output: an LSE, or a whole row of a gradient, can cancel to 0, where ULPs say nothing.
std::string row_ulp_figure(const BackendSummary& summary);

}  // namespace attnparity

#pragma once

#include <string>
#include <vector>

#include "framework/judge/evidence.hpp"
#include "framework/judge/result.hpp"

namespace attnparity::inline judge {

/// What the tests found in the rows that see a key and are finite.
struct OutputFindings {
  Index tested_rows = 0;
  /// Once the rows' own tests have failed, the pooled ones are not run.
  std::vector<TestOutcome> tests;
  WorstElement worst;
  decltype(Stats::budget_histogram) budget_histogram{};
  ErrorMap map;
  std::string failure;  ///< Empty if every test passed.
  /// Rows whose budget exceeds a quarter of the largest |V| that they see.
  std::vector<Index> vacuous_rows;
};

OutputFindings test_output(const Evidence& evidence);

}  // namespace attnparity::inline judge

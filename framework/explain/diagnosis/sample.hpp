#pragma once

#include <vector>

#include "framework/explain/diagnosis/symptoms.hpp"

namespace attnparity::inline explain {

/// The rows that a diagnosis looks at.
struct Sample {
  std::vector<Index> suspects;  ///< A few wrong rows, the worst first. Parameters are fitted to these.
  std::vector<Index> controls;  ///< A few right rows, which a hypothesis must not break.
  std::vector<Index> wide;      ///< Wrong and right rows of many heads, on which a hypothesis is confirmed.
  /// The work of the check itself, in rows that see every key.
  Index check_rows = 0;
};

Sample choose_sample(const Failure& failure, const Symptoms& symptoms);

}  // namespace attnparity::inline explain

#pragma once

#include <string>
#include <vector>

#include "framework/call/problem/problem.hpp"

namespace attnparity::inline explain {

struct NamedFactor {
  double value;
  std::string name;
};

/// What a kernel may use in place of 1 / (1 - p).
std::vector<NamedFactor> wrong_dropout_factors(const Dropout& dropout);

}  // namespace attnparity::inline explain

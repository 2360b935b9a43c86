#pragma once

#include <string>

namespace attnparity {

/// What a run of the gate adds to its results.
struct GateRecord {
  std::string suite;
};

}  // namespace attnparity

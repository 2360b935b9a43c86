#pragma once

#include <string>

namespace attnparity {

/// What a comparison of a whole model adds to its results.
struct ModelRecord {
  std::string name;
};

}  // namespace attnparity

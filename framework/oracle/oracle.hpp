#pragma once

#include <functional>
#include <memory>

#include "framework/backend/backend.hpp"

namespace attnparity {

/// Knows the truth about one Problem. It computes nothing until asked, and nothing twice.
class Oracle {
 public:
  virtual ~Oracle() = default;
  virtual const Problem& problem() const = 0;
  /// The output and LSE in fp64, contiguous. A row with no visible key has output 0.
  virtual const Outputs& exact() = 0;
};

using OracleFactory = std::function<std::unique_ptr<Oracle>(const Problem&)>;

}  // namespace attnparity

#pragma once

#include <string>

#include "framework/base/core/index.hpp"

namespace attnparity::testing {

struct SweepCase {
  std::string scenario;  ///< JSON, which `attnparity run` takes as a file.
  bool ordinary;         ///< Its verdict must be conclusive.
};

/// Case `number` of an endless, seeded sequence. Two in three are ordinary: any generator at its defaults, with any
/// shape, mask, dtype, layout and score terms. The rest are inputs that break simpler budgets.
SweepCase sweep_case(Index number);

/// The same for packed, paged and quantised calls, and dropout. One in four is not ordinary.
SweepCase serving_case(Index number);

}  // namespace attnparity::testing

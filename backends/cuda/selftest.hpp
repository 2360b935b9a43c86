#pragma once

#include <memory>
#include <vector>

#include "backends/cuda/target.hpp"

namespace attnparity {

/// The cases of run_selftest, on any two targets.
std::vector<SelftestCase> compare_targets(const std::shared_ptr<const KernelTarget>& first,
                                          const std::shared_ptr<const KernelTarget>& second);

}  // namespace attnparity

#pragma once

#include <array>

#include "framework/runs/compare/recording.hpp"

namespace attnparity::inline runs {

/// Compares two dumps call by call, where no promoted run gives a unit of error. A jump that rounding cannot make
/// fails. Calls with equal inputs are settled by their own verdicts, and the rest is open. Throws InputError.
Report diff_recordings(const std::array<std::filesystem::path, 2>& paths, const std::array<std::string, 2>& names,
                       const DumpOptions& options, const OracleFactory& make_oracle,
                       const Progress& progress = ignore_progress);

}  // namespace attnparity::inline runs

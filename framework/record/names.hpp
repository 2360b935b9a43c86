#pragma once

#include <array>
#include <string_view>

#include "framework/record/report.hpp"

namespace attnparity::inline record {

/// The words that reports use, in the order of the enumerators.
inline constexpr std::array<std::string_view, 5> verdict_names{"pass", "fail", "inconclusive", "unsupported",
                                                               "crashed"};
inline constexpr std::array<std::string_view, 2> mode_names{"isolated", "propagated"};
inline constexpr std::array<std::string_view, 10> change_names{
    "bit-identical", "as-accurate", "less-accurate",    "new",           "lost",
    "more-accurate", "now-failing", "now-inconclusive", "still-failing", "mended"};
inline constexpr std::array<std::string_view, 3> demand_names{"repeatable", "batch-invariant", "same-bits"};
inline constexpr std::array<std::string_view, 11> asked_names{
    "call", "backend", "baseline", "tensor", "setting", "dtype", "reading", "kernel", "refusals", "result", "run"};

constexpr std::string_view verdict_name(Verdict verdict) { return verdict_names[static_cast<std::size_t>(verdict)]; }
inline std::string mode_name(Mode mode) { return std::string(mode_names[static_cast<std::size_t>(mode)]); }

constexpr std::string_view demand_name(Demand demand) { return demand_names[static_cast<std::size_t>(demand)]; }

}  // namespace attnparity::inline record

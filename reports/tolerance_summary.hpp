#pragma once

#include <array>
#include <string>
#include <vector>

#include "reports/summary.hpp"

// What the formats for people say about tolerances, before it is laid out.
namespace attnparity {

/// A group for each case, two sides and tensor, which holds its layers and modes.
std::vector<Group<Tolerance>> tolerance_series(const Report& report);

/// The first of `series`, widened to hold at every layer of its mode.
Tolerance widest(const Group<Tolerance>& series);

/// What `expected` stands for in the lines to paste.
std::string describe_expected(const Tolerance& tolerance);

/// For PyTorch, then for Catch2.
std::array<std::string, 2> lines_to_paste(const Tolerance& tolerance);

/// "lets through 3 of the 40 faulty kernels that the full judge fails:", or with a full stop if none is to be listed.
/// Empty unless the judge failed some.
std::string describe_misses(const Tolerance& tolerance);

}  // namespace attnparity

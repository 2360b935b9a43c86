#pragma once

#include <vector>

#include "framework/call/problem/cut.hpp"

namespace attnparity::inline call {

/// Runs of whole sequences that hold all of a call's results, each of which is cheap to pad and to hold in fp64. Nearly
/// every call is one part. One that has several mixes a few long sequences with many short ones, or has a large
/// quantised cache.
std::vector<Cut> affordable_parts(const Problem& problem);

}  // namespace attnparity::inline call

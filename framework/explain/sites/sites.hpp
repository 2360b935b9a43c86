#pragma once

#include <map>
#include <string>
#include <vector>

#include "framework/explain/diagnosis/failure.hpp"

namespace attnparity::inline explain {

/// By a site's name in a profile, how many times larger it makes the error.
using SiteCosts = std::map<std::string, double>;

/// Whether the results hold a failure, and nothing that rounding cannot give: NaN, or only causes of other kinds.
bool may_be_rounding(const std::vector<Result>& results);

/// If the failures are only coarser rounding than the profile declares, each says so first, with the least set of
/// sites. The causes must have been sought already.
void name_rounding_sites(const Failure& failure, std::vector<Result>& results);

/// If the outputs pass with sites that other calls of the kernel have shown, and no keys stand out, each failure says
/// so.
void apply_rounding_sites(const Failure& failure, const SiteCosts& sites, std::vector<Result>& results);

}  // namespace attnparity::inline explain

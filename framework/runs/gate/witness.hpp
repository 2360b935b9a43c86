#pragma once

#include "framework/judge/oracle.hpp"

namespace attnparity::inline runs {

/// Whether, on the oracle's problem and under this profile, the judge fails a kernel whose scale is wrong, and one
/// that loses a key. A kernel that takes no such case may compute no attention at all.
bool could_show_basic_faults(Oracle& oracle, const OracleFactory& make_oracle, const Profile& profile);

}  // namespace attnparity::inline runs

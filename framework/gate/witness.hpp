#pragma once

#include "framework/oracle/oracle.hpp"

namespace attnparity {

/// Whether, on the oracle's problem and under this profile, the judge fails a kernel whose scale is wrong, and one
/// that loses a key. A kernel that takes no such case may compute no attention at all.
bool could_show_basic_faults(Oracle& oracle, const OracleFactory& make_oracle, const Profile& profile);

}  // namespace attnparity

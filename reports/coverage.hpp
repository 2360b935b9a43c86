#pragma once

#include <string>
#include <vector>

#include "framework/record/report.hpp"

// What the first lines of every format say: how far the verdict reaches, and what kept the run from a pass.

namespace attnparity {

/// "Judged: out and lse of flash, in 24 calls. Not judged: dq, dk and dv of flash (unsupported)."
std::string coverage(const Report& report);

/// "flash was tested on 221 of 287 cases." Empty unless a backend of the gate left out a case.
std::string tested_cases(const Report& report);

/// An open item's reason, then its remedy.
std::string describe(const Asked& item);

}  // namespace attnparity

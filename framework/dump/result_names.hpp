#pragma once

#include "framework/dump/dump.hpp"

namespace attnparity {

/// Reads the ways of saving results that only their sizes can confirm, and notes what it changed:
/// - in a layer that has no `out`, `out_ref` and `ref_out` are `out.ref`; `lse_ref` and `dq_ref` go with that;
/// - `out = (output, lse)` is both.
void adopt_result_names(Dump& dump);

}  // namespace attnparity

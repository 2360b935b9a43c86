#pragma once

#include "framework/call/dump/layers.hpp"

namespace attnparity::inline call {

/// "layers.3.out_ref.0" as the prefix "layers.3.", the word "out" and the suffix ".ref.0".
std::optional<DumpName> split_at_underscore(const std::string& name);

/// Reads the ways of saving results that only their sizes can confirm, and notes what it changed:
/// - in a layer that has no `out`, `out_ref` and `ref_out` are `out.ref`; `lse_ref` and `dq_ref` go with that;
/// - `out = (output, lse)` is both.
void adopt_result_names(Dump& dump);

}  // namespace attnparity::inline call

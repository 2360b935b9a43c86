#pragma once

#include "framework/call/dump/dump.hpp"

namespace attnparity::inline call {

/// Makes caches the k and v of their layer. New keys and values beside them become `k_new` and `v_new`.
void adopt_caches(Dump& dump);

}  // namespace attnparity::inline call

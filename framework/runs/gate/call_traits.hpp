#pragma once

#include <vector>

#include "framework/judge/oracle.hpp"
#include "framework/runs/gate/axis.hpp"

// What kernels dispatch on is often no axis of a case, but follows from several: "Lq < Lk", "a row sees no key".

namespace attnparity::inline runs {

/// Axes that cannot be set, only read from a call.
const std::vector<Axis>& call_axes();

/// A case's own `traits`, and where its call lies on call_axes().
Traits with_call_traits(Traits traits, Oracle& oracle);

Shape shape_of(const Traits& traits);

/// "bf16, batch 2, 4 heads on 2 KV heads, 3 queries, 13 keys, head dim 64, a softcap of 3".
std::string describe_case(const Traits& traits, const std::vector<Axis>& axes);

}  // namespace attnparity::inline runs

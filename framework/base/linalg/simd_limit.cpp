#include "framework/base/linalg/simd_limit.hpp"

#include <hwy/targets.h>

namespace attnparity::inline base {

// The better a target, the lower its bit.
void hold_to_avx2(bool is_held) { hwy::DisableTargets(is_held ? HWY_AVX2 - 1 : 0); }

}  // namespace attnparity::inline base

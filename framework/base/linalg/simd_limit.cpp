#include "framework/base/linalg/simd_limit.hpp"

#include <hwy/targets.h>

namespace attnparity::inline base {

void hold_to_avx2() { hwy::DisableTargets(HWY_AVX2 - 1); }  // The better a target, the lower its bit.

}  // namespace attnparity::inline base

#pragma once

// Include before any Highway header. On x86 it leaves AVX-512, AVX2 and the baseline: the targets between and above
// them add nothing that these loops use, and each costs a further compilation.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | (HWY_AVX3 - 1))

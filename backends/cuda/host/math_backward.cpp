// The host compiler's build of the kernel.
#include "backends/cuda/kernels/math_backward.cu"  // NOLINT(bugprone-suspicious-include)

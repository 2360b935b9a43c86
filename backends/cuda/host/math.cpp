// The host compiler's build of the kernel.
#include "backends/cuda/kernels/math.cu"  // NOLINT(bugprone-suspicious-include)

// The host compiler's build of the kernel.
#include "backends/cuda/kernels/fused_backward.cu"  // NOLINT(bugprone-suspicious-include)

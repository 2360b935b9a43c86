// The host compiler's build of the kernel.
#include "backends/cuda/kernels/flash.cu"  // NOLINT(bugprone-suspicious-include)

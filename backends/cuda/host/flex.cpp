// The host compiler's build of the kernel.
#include "backends/cuda/kernels/flex.cu"  // NOLINT(bugprone-suspicious-include)

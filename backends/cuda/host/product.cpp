// The host compiler's build of the kernel.
#include "backends/cuda/kernels/product.cu"  // NOLINT(bugprone-suspicious-include)

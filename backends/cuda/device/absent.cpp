// Takes the place of target.cpp in a build without CUDA.

#include "backends/cuda/target.hpp"

namespace attnparity {

Gpu find_gpu() { return {nullptr, "this program was built without CUDA (see ATTNPARITY_CUDA)"}; }

}  // namespace attnparity

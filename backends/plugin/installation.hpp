#pragma once

#include <filesystem>

namespace attnparity {

// Each is what its environment variable names, if that is set. Otherwise it is looked for in the folder of the
// program or module that holds this code, then in that folder's parent. Each throws InputError if there is none.

/// ATTNPARITY_WORKER, or bin/attnparity-worker.
std::filesystem::path find_worker();
/// ATTNPARITY_TORCH_PLUGIN, or lib/attnparity/libattnparity_torch.so.
std::filesystem::path find_torch_plugin();
/// ATTNPARITY_CUDART, or lib/attnparity/libattnparity_cudart.so.
std::filesystem::path find_cuda_stand_in();

}  // namespace attnparity

#include "backends/plugin/installation.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>

#include <cstdlib>

#include "framework/base/core/error.hpp"

namespace attnparity {
namespace {

namespace fs = std::filesystem;

fs::path own_folder() {
  Dl_info symbol{};
  void* found = nullptr;
  ::dladdr1(reinterpret_cast<void*>(&own_folder), &symbol, &found, RTLD_DL_LINKMAP);
  // The main program has no name in the link map, and the name that dladdr gives it is only argv[0].
  const auto* module = static_cast<const link_map*>(found);
  const bool in_library = module != nullptr && module->l_name[0] != '\0';
  std::error_code ignored;
  return fs::canonical(in_library ? module->l_name : "/proc/self/exe", ignored).parent_path();
}

fs::path find(std::string_view what, const char* variable, const fs::path& relative) {
  std::error_code ignored;
  if (const char* named = std::getenv(variable); named != nullptr && *named != '\0') {
    if (fs::is_regular_file(named, ignored)) return fs::absolute(named);
    throw InputError(fmt::format("{} must name {}, but there is no file {}", variable, what, named));
  }
  const fs::path folder = own_folder();
  for (const fs::path& root : {folder, folder.parent_path()}) {
    if (fs::is_regular_file(root / relative, ignored)) return root / relative;
  }
  throw InputError(fmt::format("{} is not installed: there is no {} under {} or its parent, and {} is not set", what,
                               relative.string(), folder.string(), variable));
}

}  // namespace

fs::path find_worker() { return find("the plugin worker", "ATTNPARITY_WORKER", "bin/attnparity-worker"); }

fs::path find_torch_plugin() {
  return find("the LibTorch plugin", "ATTNPARITY_TORCH_PLUGIN", "lib/attnparity/libattnparity_torch.so");
}

fs::path find_cuda_stand_in() {
  return find("the stand-in for CUDA's runtime", "ATTNPARITY_CUDART", "lib/attnparity/libattnparity_cudart.so");
}

}  // namespace attnparity

#include "backends/cuda/driver.hpp"

#include <dlfcn.h>

namespace attnparity {

bool has_gpu() {
  constexpr int stub_library = 34;  // CUDA_ERROR_STUB_LIBRARY: the toolkit's stand-in, which is only for linking.
  constexpr int no_device = 100;    // CUDA_ERROR_NO_DEVICE, also where CUDA_VISIBLE_DEVICES hides them all.
  void* driver = ::dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);  // Never closed: it may have started threads.
  if (driver == nullptr) return false;
  const auto init = reinterpret_cast<int (*)(unsigned)>(::dlsym(driver, "cuInit"));
  if (init == nullptr) return false;
  const int status = init(0);
  return status != no_device && status != stub_library;
}

}  // namespace attnparity

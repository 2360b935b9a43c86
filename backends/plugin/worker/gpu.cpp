#include "backends/plugin/worker/gpu.hpp"

#include <dlfcn.h>

#include <array>
#include <stdexcept>

namespace attnparity::worker {

// The arguments' types make the function's, so each must be the driver's own: CUresult and CUdevice are int, handles
// are pointers, and a CUdeviceptr is passed like one.
static_assert(sizeof(std::byte*) == sizeof(unsigned long long));

template <class... Arguments>
int Gpu::invoke(const char* function, Arguments... arguments) const {
  const auto address = reinterpret_cast<int (*)(Arguments...)>(::dlsym(driver_, function));
  if (address == nullptr) throw std::runtime_error(std::string("the CUDA driver has no ") + function);
  return address(arguments...);
}

template <class... Arguments>
void Gpu::call(const char* function, Arguments... arguments) const {
  const int result = invoke(function, arguments...);
  if (result == 0) return;
  const char* error = nullptr;
  invoke("cuGetErrorName", result, &error);
  throw std::runtime_error(std::string(function) + " failed with " + (error ? error : std::to_string(result)));
}

Gpu::Gpu() : driver_(::dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL)) {
  if (driver_ == nullptr) throw std::runtime_error(std::string("no CUDA driver: ") + ::dlerror());
  int device = 0;
  void* context = nullptr;
  std::array<char, 256> name{};
  call("cuInit", 0U);
  call("cuDeviceGet", &device, index);
  call("cuDeviceGetName", name.data(), static_cast<int>(name.size() - 1), device);
  call("cuDevicePrimaryCtxRetain", &context, device);
  call("cuCtxSetCurrent", context);
  call("cuStreamCreate", &stream_, 0U);
  name_ = name.data();
}

void Gpu::Free::operator()(std::byte* memory) const { gpu->invoke("cuMemFree_v2", memory); }

Gpu::Memory Gpu::upload(std::span<const std::byte> source) const {
  std::byte* address = nullptr;
  call("cuMemAlloc_v2", &address, source.size());
  Memory memory(address, Free{this});
  call("cuMemcpyHtoD_v2", address, source.data(), source.size());
  call("cuCtxSynchronize");
  return memory;
}

void Gpu::download(const std::byte* source, std::span<std::byte> target) const {
  call("cuCtxSynchronize");
  call("cuMemcpyDtoH_v2", target.data(), source, target.size());
}

}  // namespace attnparity::worker

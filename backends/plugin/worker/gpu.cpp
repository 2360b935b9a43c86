#include "backends/plugin/worker/gpu.hpp"

#include <dlfcn.h>

#include <array>
#include <stdexcept>
#include <string_view>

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
  const std::string text = std::string(function) + " failed with " + (error ? error : std::to_string(result));
  constexpr int out_of_memory = 2;
  if (result == out_of_memory && std::string_view(function) == "cuMemAlloc_v2") {
    throw NoRoom("the GPU has no room for the call's tensors: " + text);
  }
  throw std::runtime_error(text);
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

Gpu::Memory Gpu::upload(std::span<const std::byte> source, std::span<const protocol::Span> parts) const {
  std::byte* address = nullptr;
  call("cuMemAlloc_v2", &address, source.size());
  Memory memory(address, Free{this});
  // A kernel may load a page that is not in use and give it a weight of 0, so none may hold NaN by chance.
  if (parts.size() > 1) call("cuMemsetD8_v2", address, static_cast<unsigned char>(0), source.size());
  for (const auto [offset, size] : parts) {
    call("cuMemcpyHtoD_v2", address + offset, source.data() + offset, static_cast<std::size_t>(size));
  }
  call("cuCtxSynchronize");
  return memory;
}

void Gpu::download(const std::byte* source, std::byte* target, std::span<const protocol::Span> parts) const {
  call("cuCtxSynchronize");
  for (const auto [offset, size] : parts) {
    call("cuMemcpyDtoH_v2", target + offset, source + offset, static_cast<std::size_t>(size));
  }
}

}  // namespace attnparity::worker

#include "backends/cuda/target.hpp"

#include <cuda_runtime_api.h>
#include <fmt/format.h>

#include <utility>

#include "backends/unwritten_fill.hpp"

namespace attnparity {
namespace {

/// Also clears the runtime's record of the error, which a later launch would otherwise report as its own.
std::string take_message(cudaError_t status) {
  cudaGetLastError();
  return cudaGetErrorString(status);
}

void check(cudaError_t status, std::string_view step) {
  if (status == cudaSuccess) return;
  const std::string message = fmt::format("{} failed on the GPU: {}", step, take_message(status));
  if (status == cudaErrorMemoryAllocation) throw Unsupported(message);
  throw BackendCrash(message);
}

class DeviceTarget final : public KernelTarget {
 public:
  explicit DeviceTarget(std::string device_name) : device_name_(std::move(device_name)) {}

  std::string name() const override { return "cuda:" + device_name_; }

  std::shared_ptr<const void> share(const void* host, std::size_t bytes) const override {
    if (bytes == 0) return nullptr;
    Buffer buffer = reserve(bytes);
    check(cudaMemcpy(buffer.get(), host, bytes, cudaMemcpyHostToDevice), "copying an input");
    return buffer;
  }

  Buffer allocate(std::size_t bytes) const override {
    Buffer buffer = reserve(bytes);
    check(cudaMemset(buffer.get(), std::to_integer<int>(unwritten_fill), bytes), "filling a buffer");
    return buffer;
  }

  void copy_to_host(void* host, const void* buffer, std::size_t bytes) const override {
    check(cudaMemcpy(host, buffer, bytes, cudaMemcpyDeviceToHost), "copying a result");
  }

  void run_flash(const kernels::FusedArguments& arguments) const override {
    run(kernels::device::run_flash, arguments);
  }
  void run_flex(const kernels::FusedArguments& arguments) const override { run(kernels::device::run_flex, arguments); }
  void run_math(const kernels::MathArguments& arguments) const override { run(kernels::device::run_math, arguments); }
  void run_fused_backward(const kernels::FusedBackwardArguments& arguments) const override {
    run(kernels::device::run_fused_backward, arguments);
  }
  void run_math_backward(const kernels::MathBackwardArguments& arguments) const override {
    run(kernels::device::run_math_backward, arguments);
  }

 private:
  static Buffer reserve(std::size_t bytes) {
    void* memory = nullptr;
    check(cudaMalloc(&memory, bytes), fmt::format("allocating {} bytes", bytes));
    return {memory, cudaFree};
  }

  template <class Arguments>
  static void run(void (*launch)(const Arguments&), const Arguments& arguments) {
    try {
      launch(arguments);
    } catch (const std::runtime_error& error) {
      throw BackendCrash(error.what());
    }
    check(cudaStreamSynchronize(nullptr), "the kernel");
  }

  std::string device_name_;
};

Gpu unavailable(std::string reason) { return {nullptr, std::move(reason)}; }

/// CUDA counts a version as 1000 x major + 10 x minor. A runtime works with any driver of its major version or later.
std::string too_old(int driver_version) {
  const auto dotted = [](int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); };
  return fmt::format(
      "the NVIDIA driver supports CUDA {}, and this program's runtime is CUDA {}{}. Update the driver, or "
      "build attnparity with an older toolkit",
      dotted(driver_version), dotted(CUDART_VERSION),
      CUDART_VERSION / 1000 == 13 ? ", which needs driver 580 or later" : "");
}

}  // namespace

Gpu find_gpu() {
  int driver_version = 0;
  if (cudaDriverGetVersion(&driver_version) != cudaSuccess || driver_version == 0) {
    return unavailable("no NVIDIA driver is installed");
  }
  if (driver_version / 1000 < CUDART_VERSION / 1000) return unavailable(too_old(driver_version));
  int ordinal = 0;
  cudaDeviceProp properties{};
  cudaError_t status = cudaGetDevice(&ordinal);
  if (status == cudaSuccess) status = cudaGetDeviceProperties(&properties, ordinal);
  if (status != cudaSuccess) return unavailable(take_message(status));
  const std::string name = properties.name;
  if (properties.major < 8) {
    return unavailable(fmt::format("the kernels need compute capability 8.0 or later, and {} has {}.{}", name,
                                   properties.major, properties.minor));
  }
  status = cudaFree(nullptr);  // Creates the context, which fails on a device that is full or reserved.
  if (status != cudaSuccess) return unavailable(fmt::format("{} cannot be used: {}", name, take_message(status)));
  return {std::make_shared<DeviceTarget>(name), "", properties.major == 8 ? Architecture::sm80 : Architecture::sm90};
}

}  // namespace attnparity

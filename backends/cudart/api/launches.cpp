// Launches, and what a program may ask or set of a kernel.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "backends/a100.hpp"
#include "backends/cudart/runtime.hpp"

namespace attnparity::cudart {

struct LaunchAttribute {
  static constexpr int cooperative = 2;
  static constexpr int cluster = 4;

  int id;
  alignas(8) std::array<unsigned, 16> value;
};

struct LaunchConfig {
  Dim3 blocks;
  Dim3 threads;
  std::size_t shared_bytes;
  void* stream;
  const LaunchAttribute* attributes = nullptr;
  unsigned attribute_count = 0;
};

struct KernelAttributes {
  std::size_t static_shared_bytes;
  std::size_t constant_bytes;
  std::size_t local_bytes;
  int most_threads;
  int registers;
  int ptx_architecture;
  int binary_architecture;
  int caches_in_l1;
  int most_dynamic_shared_bytes;
  int preferred_carveout;
  std::array<int, 22> of_clusters;
};

namespace {

/// Only ptxas knows how many a kernel takes. With so few, they never limit a launch.
constexpr int assumed_registers = 32;

thread_local std::vector<LaunchConfig> pushed_configs;

Kernel& kernel_at(Runtime& runtime, const void* stub) {
  const auto found = runtime.kernels.find(stub);
  require(found != runtime.kernels.end(), "a function is no kernel that nvcc compiled for the device",
          Status::invalid_function);
  Kernel& kernel = found->second;
  if (kernel.unit == nullptr) kernel.unit = &kernel.program->unit_with(kernel.name);
  return kernel;
}

const ptx::Signature& signature_of(const Kernel& kernel) { return kernel.unit->module->signature(kernel.name); }

std::size_t dynamic_allowance_bytes(const Kernel& kernel) {
  const std::size_t taken_bytes = std::min(signature_of(kernel).static_shared_bytes, a100::shared_bytes_without_opt_in);
  return kernel.most_dynamic_shared_bytes.value_or(a100::shared_bytes_without_opt_in - taken_bytes);
}

void allow_dynamic_bytes(Kernel& kernel, int size_bytes) {
  std::size_t static_bytes = 0;
  try {
    static_bytes = signature_of(kernel).static_shared_bytes;
  } catch (const Unsupported&) {  // NOLINT(bugprone-empty-catch): it may never be launched.
  }
  if (size_bytes < 0 || static_bytes + size_bytes > a100::most_shared_bytes) {
    throw CallError(Status::invalid_value,
                    fmt::format("cudaFuncSetAttribute asks for {} bytes of shared memory beside {} static ones, and a "
                                "block of an A100 may have {}",
                                size_bytes, static_bytes, a100::most_shared_bytes));
  }
  kernel.most_dynamic_shared_bytes = size_bytes;
}

[[noreturn]] void refuse_cooperation() {
  throw Unsupported("it makes a cooperative launch, and host:sm80 does not run all blocks of a grid at once");
}

/// Throws what a GPU answers at once.
void require_launchable(const Kernel& kernel, const LaunchConfig& config, const simt::Launch& launch) {
  for (const LaunchAttribute& attribute : std::span(config.attributes, config.attribute_count)) {
    const auto& value = attribute.value;
    if (attribute.id == LaunchAttribute::cooperative && value[0] != 0) refuse_cooperation();
    if (attribute.id == LaunchAttribute::cluster && std::max({value[0], value[1], value[2]}) > 1) {
      throw Unsupported("it launches clusters of blocks, which need sm_90, and host:sm80 is an A100");
    }
  }
  const ptx::Signature& signature = signature_of(kernel);
  if (const auto reason = ptx::refusal_of_extents(signature, launch))
    throw CallError(Status::invalid_configuration, *reason);
  if (launch.shared_bytes > dynamic_allowance_bytes(kernel)) {
    throw CallError(Status::invalid_value,
                    fmt::format("a launch asks for {} bytes of dynamic shared memory, and may have {} until "
                                "cudaFuncSetAttribute raises cudaFuncAttributeMaxDynamicSharedMemorySize of {}",
                                launch.shared_bytes, dynamic_allowance_bytes(kernel), signature.name));
  }
}

std::vector<std::byte> packed_parameters(const ptx::Signature& signature, void** arguments) {
  require(arguments != nullptr || signature.parameters.empty(), "a launch has no arguments");
  std::vector<std::byte> packed(signature.parameter_bytes);
  for (const auto [offset_bytes, size_bytes] : signature.parameters) {
    std::memcpy(packed.data() + offset_bytes, *arguments++, size_bytes);
  }
  return packed;
}

void run_kernel(Runtime& runtime, const Kernel& kernel, const LaunchConfig& config, void** arguments) {
  const auto extent = [](const Dim3& size) { return simt::Extent{size.x, size.y, size.z}; };
  const simt::Launch launch{extent(config.blocks), extent(config.threads), config.shared_bytes};
  try {
    require_launchable(kernel, config, launch);
  } catch (const CallError& error) {
    if (std::min({config.blocks.x, config.blocks.y, config.blocks.z}) > 0) runtime.refused_launch = error.what();
    throw;
  }
  runtime.refused_launch.clear();
  ++runtime.launches;
  std::vector<std::byte> parameters = packed_parameters(signature_of(kernel), arguments);
  runtime.heap.translate_pointers(parameters);
  try {
    kernel.unit->module->launch(kernel.name, launch, parameters, runtime.heap.memory(), runtime.options);
  } catch (const ptx::KernelFault& fault) {
    if (fault.finding() != ptx::Finding::host_address || !runtime.heap.holds_host_pointer()) throw;
    throw Unsupported(fmt::format(
        "on host:sm80, a pointer to pinned or managed memory must reach a kernel in its arguments: {}", fault.what()));
  }
}

}  // namespace

CUDART_API Status cudaLaunchKernelExC(const LaunchConfig* config, const void* stub, void** arguments) {
  return answer([&](Runtime& runtime) {
    require(config != nullptr, "a launch has no configuration");
    run_kernel(runtime, kernel_at(runtime, stub), *config, arguments);
  });
}
CUDART_ALIAS(cudaLaunchKernelExC, cudaLaunchKernelExC_ptsz);

CUDART_API Status cudaLaunchKernel(const void* stub, Dim3 blocks, Dim3 threads, void** arguments,
                                   std::size_t shared_bytes, void* stream) {
  const LaunchConfig config{blocks, threads, shared_bytes, stream};
  return cudaLaunchKernelExC(&config, stub, arguments);
}
CUDART_ALIAS(cudaLaunchKernel, cudaLaunchKernel_ptsz);
CUDART_ALIAS(cudaLaunchKernel, __cudaLaunchKernel);
CUDART_ALIAS(cudaLaunchKernel, __cudaLaunchKernel_ptsz);

/// A kernel's handle is its stub.
CUDART_API Status cudaGetKernel(const void** handle, const void* stub) { return give(handle, stub); }
CUDART_ALIAS(cudaGetKernel, __cudaGetKernel);

CUDART_API Status cudaLaunchCooperativeKernel() {
  return answer([](Runtime& /*runtime*/) { refuse_cooperation(); });
}
CUDART_ALIAS(cudaLaunchCooperativeKernel, cudaLaunchCooperativeKernel_ptsz);

// <<<...>>> pushes, and the stub pops. The arguments are computed in between, and may launch kernels themselves.

CUDART_API unsigned __cudaPushCallConfiguration(Dim3 blocks, Dim3 threads, std::size_t shared_bytes, void* stream) {
  pushed_configs.push_back({blocks, threads, shared_bytes, stream});
  return 0;
}

CUDART_API Status __cudaPopCallConfiguration(Dim3* blocks, Dim3* threads, std::size_t* shared_bytes, void** stream) {
  if (pushed_configs.empty()) return last_error() = Status::invalid_configuration;
  const LaunchConfig& config = pushed_configs.back();
  std::tie(*blocks, *threads, *shared_bytes, *stream) =
      std::tie(config.blocks, config.threads, config.shared_bytes, config.stream);
  pushed_configs.pop_back();
  return Status::success;
}

/// The other attributes are hints.
CUDART_API Status cudaFuncSetAttribute(const void* stub, int attribute, int value) {
  constexpr int most_dynamic_shared_bytes = 8;
  return answer([&](Runtime& runtime) {
    if (attribute == most_dynamic_shared_bytes) allow_dynamic_bytes(kernel_at(runtime, stub), value);
  });
}

CUDART_API Status cudaFuncGetAttributes(KernelAttributes* attributes, const void* stub) {
  return answer([&](Runtime& runtime) {
    require(attributes != nullptr, "cudaFuncGetAttributes has no place for its result");
    const Kernel& kernel = kernel_at(runtime, stub);
    const ptx::Signature& signature = signature_of(kernel);
    *attributes = {.static_shared_bytes = signature.static_shared_bytes,
                   .constant_bytes = 0,
                   .local_bytes = signature.local_bytes,
                   .most_threads = signature.most_threads,
                   .registers = assumed_registers,
                   .ptx_architecture = kernel.unit->architecture,
                   .binary_architecture = 80,
                   .caches_in_l1 = 0,
                   .most_dynamic_shared_bytes = static_cast<int>(dynamic_allowance_bytes(kernel)),
                   .preferred_carveout = -1,
                   .of_clusters = {}};
  });
}

CUDART_API Status cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* stub, int threads,
                                                                std::size_t dynamic_bytes) {
  return answer([&](Runtime& runtime) {
    require(blocks != nullptr && threads > 0, "a query of occupancy needs a block size, and a place for its result");
    const Kernel& kernel = kernel_at(runtime, stub);
    const ptx::Signature& signature = signature_of(kernel);
    *blocks = 0;
    if (threads > signature.most_threads || dynamic_bytes > dynamic_allowance_bytes(kernel)) return;
    *blocks = static_cast<int>(a100::resident_blocks(threads, signature.static_shared_bytes + dynamic_bytes));
  });
}
CUDART_ALIAS(cudaOccupancyMaxActiveBlocksPerMultiprocessor, cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags);

}  // namespace attnparity::cudart

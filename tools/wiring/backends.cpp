#include "tools/wiring/backends.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "backends/faulty/faulty_backends.hpp"
#include "framework/base/core/error.hpp"
#include "framework/base/core/names.hpp"
#include "reference/reference.hpp"

namespace attnparity {
namespace {

constexpr std::string_view faulty_prefix = "faulty:";

std::unique_ptr<Backend> make_reference(const std::string& /*name*/, const BackendOptions& /*options*/) {
  return make_reference_backend();
}

std::unique_ptr<Backend> make_kernel(const std::string& name, const BackendOptions& options) {
  return make_kernel_backend(name, {.device = options.device, .aligned = options.aligned});
}

std::unique_ptr<Backend> make_torch(const std::string& name, const BackendOptions& options) {
  PluginOptions plugin = plugin_options(options);
  // LibTorch's CUDA kernels need its driver and cuBLAS.
  if (plugin.device == DeviceChoice::host_sm80) plugin.device = DeviceChoice::host;
  return make_torch_backend(name, plugin);
}

const BackendEntry& find_entry(const std::vector<BackendEntry>& registry, const std::string& name) {
  return find_named("backend", name, registry, &BackendEntry::name);
}

}  // namespace

std::vector<Backend*> borrowed(const Backends& owned) {
  std::vector<Backend*> backends(owned.size());
  std::ranges::transform(owned, backends.begin(), [](const auto& backend) { return backend.get(); });
  return backends;
}

DeviceChoice parse_device(const std::string& name, std::string_view field) {
  const std::vector<std::string> names{"auto", "cuda", "host", "host:sm80"};  // In the order of DeviceChoice.
  if (const auto found = std::ranges::find(names, name); found != names.end()) {
    return static_cast<DeviceChoice>(found - names.begin());
  }
  if (!name.starts_with("host:sm")) throw InputError(unknown_name_message(field, name, names));
  throw InputError(
      fmt::format("{} {} is not supported: PTX runs on the host only for sm80, so give host:sm80", field, name));
}

PluginOptions plugin_options(const BackendOptions& options) {
  const double seconds = options.timeout_seconds;
  if (!(seconds >= 0.001 && seconds <= 1e6)) {
    throw InputError(fmt::format("a timeout must be from 0.001 to 1000000 seconds, got {}", seconds));
  }
  return {.device = options.device, .timeout = std::chrono::milliseconds(std::llround(1000 * seconds))};
}

std::vector<BackendEntry> backend_registry() {
  std::vector<BackendEntry> registry{
      {"reference", "fp64 on the CPU, rounded once", make_reference},
      {"flash", "CUDA: tiled online softmax on tensor cores, rounding as FlashAttention-2 does", make_kernel},
      {"flex", "CUDA: driven by the block mask, in FlexAttention's order", make_kernel},
      {"math", "CUDA: a dense mask and materialised scores, in fp32", make_kernel},
      {"eager", "CUDA: math, rounding where Hugging Face's eager attention does", make_kernel},
  };
  for (const TorchBackendInfo& info : torch_backends()) registry.push_back({info.name, info.description, make_torch});
  return registry;
}

bool is_built_in(const std::string& name) {
  return name.starts_with(faulty_prefix) || std::ranges::count(backend_registry(), name, &BackendEntry::name) > 0;
}

void require_named_once(const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (std::ranges::count(names, name) > 1) throw InputError(fmt::format("backend '{}' is named twice", name));
  }
}

Backends make_backends(const std::vector<std::string>& names, const BackendOptions& options) {
  const std::vector<BackendEntry> registry = backend_registry();
  require_named_once(names);
  Backends backends;
  for (const std::string& name : names) {
    backends.push_back(name.starts_with(faulty_prefix) ? make_faulty_backend(name.substr(faulty_prefix.size()))
                                                       : find_entry(registry, name).make(name, options));
  }
  return backends;
}

Backends make_fault_backends() {
  Backends backends;
  for (const Fault& fault : fault_catalogue()) {
    for (const FaultVariant& variant : fault.variants) {
      backends.push_back(make_faulty_backend(fault.id + "/" + variant.name));
    }
  }
  return backends;
}

}  // namespace attnparity

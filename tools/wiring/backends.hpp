#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "backends/cuda/kernel_backends.hpp"
#include "backends/plugin/plugin_backends.hpp"
#include "framework/call/backend/backend.hpp"

namespace attnparity {

using Backends = std::vector<std::unique_ptr<Backend>>;

std::vector<Backend*> borrowed(const Backends& owned);

struct BackendOptions {
  DeviceChoice device = DeviceChoice::automatic;
  bool aligned = false;
  double timeout_seconds = 600;  ///< For each call of a plugin, LibTorch's included.
};

/// "auto", "cuda", "host" or "host:sm80". Throws InputError, which calls it `field`, for another name.
DeviceChoice parse_device(const std::string& name, std::string_view field = "device");

/// Throws InputError for a timeout that is out of range.
PluginOptions plugin_options(const BackendOptions& options);

struct BackendEntry {
  std::string name;
  std::string description;
  std::function<std::unique_ptr<Backend>(const std::string& name, const BackendOptions& options)> make;
};

/// Every backend that has a name, whether or not it can run on this machine.
std::vector<BackendEntry> backend_registry();

/// Whether make_backends() knows the name, or takes it for a fault's.
bool is_built_in(const std::string& name);

/// Throws InputError otherwise.
void require_named_once(const std::vector<std::string>& names);

/// Also takes "faulty:" and the id of a fault. Throws InputError for a name that is unknown or repeated, or a device
/// that is missing.
Backends make_backends(const std::vector<std::string>& names, const BackendOptions& options = {});

/// One for each variant of each fault of the catalogue.
Backends make_fault_backends();

}  // namespace attnparity

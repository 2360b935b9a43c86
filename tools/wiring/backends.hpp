#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "backends/cuda/kernel_backends.hpp"
#include "framework/backend/backend.hpp"

namespace attnparity {

struct BackendOptions {
  DeviceChoice device = DeviceChoice::automatic;
  bool aligned = false;
};

struct BackendEntry {
  std::string name;
  std::string description;
  std::function<std::unique_ptr<Backend>(const std::string& name, const BackendOptions& options)> make;
};

/// Every backend that has a name, whether or not it can run on this machine.
std::vector<BackendEntry> backend_registry();

/// Throws InputError for a name that is unknown or repeated, or a device that is missing.
std::vector<std::unique_ptr<Backend>> make_backends(const std::vector<std::string>& names,
                                                    const BackendOptions& options = {});

}  // namespace attnparity

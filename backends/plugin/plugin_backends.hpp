#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backends/device_choice.hpp"
#include "framework/call/backend/backend.hpp"

namespace attnparity {

struct PluginOptions {
  DeviceChoice device = DeviceChoice::automatic;
  /// For each call. A worker that takes longer is killed. That backend's later calls get 10 times the time of its
  /// slowest one that ended, and at least a second, if that is less.
  std::chrono::milliseconds timeout = std::chrono::minutes(10);
};

/// The backends of a library written against <attnparity/plugin.h>. They run in a worker process, so a crash or a
/// hang is a BackendCrash, and the next call starts a new worker. Throws InputError if the library cannot be used.
std::vector<std::unique_ptr<Backend>> load_plugin(const std::filesystem::path& library,
                                                  const PluginOptions& options = {});

/// What a plugin's backend for CUDA has met on the PTX machine.
struct Emulation {
  std::string first_refusal;  ///< Of a call that needed what is not emulated; empty if none did.
};
/// Nothing for a backend that does not run there.
std::optional<Emulation> emulation_of(const Backend& backend);

struct TorchBackendInfo {
  std::string name;
  std::string description;
};
/// Loads nothing, so it lists those that cannot run here too.
std::vector<TorchBackendInfo> torch_backends();

/// One of torch_backends(); throws InputError for another name. Where the LibTorch plugin or a GPU is missing, the
/// backend's unsupported() says so.
std::unique_ptr<Backend> make_torch_backend(std::string_view name, const PluginOptions& options = {});

}  // namespace attnparity

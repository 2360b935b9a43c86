#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backends/device_choice.hpp"
#include "framework/call/backend/backend.hpp"

namespace attnparity {

struct KernelOptions {
  DeviceChoice device = DeviceChoice::automatic;
  bool aligned = false;  ///< flash and flex share one tile size, order and arithmetic.
};

/// `flash`, `flex`, `math` or `eager`. Throws InputError for another name, or for `cuda` without a usable GPU.
std::unique_ptr<Backend> make_kernel_backend(std::string_view name, const KernelOptions& options = {});

/// Whether make_kernel_backend() takes the name.
bool is_own_kernel(std::string_view name);

/// A sentence on why `automatic` takes the host although there is a GPU. Nothing if one is usable, or if there is no
/// driver or no device. Like `automatic`, it starts CUDA, so do not call it where the host was asked for.
std::optional<std::string> unusable_gpu();

struct SelftestCase {
  std::string backend;
  std::string problem;
  Index elements = 0;
  Index differing = 0;  ///< Elements of the output, LSE and gradients whose bits differ between device and host.
  std::string error;    ///< Why the case could not be compared; empty if it was.
};

struct Selftest {
  std::string unavailable;  ///< Why no GPU could be used; empty if one was.
  std::string device;
  std::string host;
  std::vector<SelftestCase> cases;
};

/// Runs every kernel on the GPU and on the host's model of it, and compares the bits.
Selftest run_selftest();

}  // namespace attnparity

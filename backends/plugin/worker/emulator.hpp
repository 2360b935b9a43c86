#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>

#include "backends/cudart/control.hpp"
#include "backends/plugin/protocol.hpp"

namespace attnparity::worker {

/// The stand-in for CUDA's runtime, which a plugin that is loaded later gets in place of the real one.
class Emulator {
 public:
  /// Throws std::runtime_error if it cannot be loaded.
  Emulator(const std::filesystem::path& stand_in, void (*listener)(cudart::Event event, const char* text));

  /// Of a plugin that has been loaded. Throws std::runtime_error, or tells the listener, if none of its code can run.
  void require_runnable(const std::filesystem::path& plugin) const;

  /// Makes each tensor a region of the device's memory, and points `request` at them.
  void begin_call(protocol::Request& request, std::byte* memory) const;
  void end_call(ap_status status) const { control_->end(status == AP_OK); }

  /// Says what the dynamic linker's message on a plugin means here.
  static std::string explained(const std::string& load_error);

 private:
  const cudart::Control* control_;
};

}  // namespace attnparity::worker

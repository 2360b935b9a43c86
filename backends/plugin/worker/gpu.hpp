#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>

#include "backends/plugin/protocol.hpp"

namespace attnparity::worker {

/// The call does not fit, which is no fault of the plugin's.
class NoRoom : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The first visible GPU, with its primary context current, which is the one that the CUDA runtime uses. The driver
/// is loaded at run time, so the worker builds and starts without CUDA. Every failure is a std::runtime_error.
class Gpu {
 public:
  static constexpr int index = 0;

  Gpu();
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;

  const std::string& name() const { return name_; }
  void* stream() const { return stream_; }

  struct Free {
    const Gpu* gpu;
    void operator()(std::byte* memory) const;
  };
  using Memory = std::unique_ptr<std::byte, Free>;

  /// A copy of those parts on the device, with 0 between them, complete on return. May throw NoRoom.
  Memory upload(std::span<const std::byte> source, std::span<const protocol::Span> parts) const;
  /// Waits for all work on the device first, so a kernel's fault is thrown here.
  void download(const std::byte* source, std::byte* target, std::span<const protocol::Span> parts) const;

 private:
  template <class... Arguments>
  int invoke(const char* function, Arguments... arguments) const;
  template <class... Arguments>
  void call(const char* function, Arguments... arguments) const;

  void* driver_;
  void* stream_ = nullptr;
  std::string name_;
};

}  // namespace attnparity::worker

#include "backends/cuda/target.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "attnparity/simt/executor.hpp"
#include "backends/unwritten_fill.hpp"
#include "framework/base/core/interruption.hpp"

namespace attnparity {
namespace {

class HostTarget final : public KernelTarget {
 public:
  explicit HostTarget(Architecture architecture)
      : options_{.tensor_core = architecture == Architecture::sm80 ? simt::TensorCore::a100 : simt::TensorCore::h100} {}

  std::string name() const override {
    return options_.tensor_core == simt::TensorCore::a100 ? "host:sm80" : "host:sm90";
  }

  std::shared_ptr<const void> share(const void* host, std::size_t /*bytes*/) const override {
    return {host, [](const void* /*borrowed*/) {}};
  }

  Buffer allocate(std::size_t bytes) const override {
    Buffer buffer(std::malloc(bytes), std::free);
    if (!buffer) throw Unsupported(fmt::format("the host has no room for {} more bytes", bytes));
    auto* start = static_cast<std::byte*>(buffer.get());
    in_pieces(bytes, [&](std::size_t first, std::size_t count) { std::fill_n(start + first, count, unwritten_fill); });
    return buffer;
  }

  void copy_to_host(void* host, const void* buffer, std::size_t bytes) const override {
    in_pieces(bytes, [&](std::size_t first, std::size_t count) {
      std::memcpy(static_cast<std::byte*>(host) + first, static_cast<const std::byte*>(buffer) + first, count);
    });
  }

  void run_flash(const kernels::FusedArguments& arguments) const override { run(kernels::host::run_flash, arguments); }
  void run_flex(const kernels::FusedArguments& arguments) const override { run(kernels::host::run_flex, arguments); }
  void run_math(const kernels::MathArguments& arguments) const override { run(kernels::host::run_math, arguments); }
  void run_fused_backward(const kernels::FusedBackwardArguments& arguments) const override {
    run(kernels::host::run_fused_backward, arguments);
  }
  void run_math_backward(const kernels::MathBackwardArguments& arguments) const override {
    run(kernels::host::run_math_backward, arguments);
  }

 private:
  template <class Arguments>
  void run(void (*launch)(const Arguments&), const Arguments& arguments) const {
    const simt::ScopedHostOptions scope(options_);
    launch(arguments);
  }

  simt::HostOptions options_;
};

}  // namespace

std::shared_ptr<const KernelTarget> host_target(Architecture architecture) {
  return std::make_shared<HostTarget>(architecture);
}

}  // namespace attnparity

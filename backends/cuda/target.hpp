#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "backends/cuda/kernel_backends.hpp"
#include "backends/cuda/kernels/arguments.hpp"

namespace attnparity {

/// Whose tensor-core arithmetic the host models: an A100's or an H100's.
enum class Architecture { sm80, sm90 };

/// A place where the kernels run, with its memory. Its methods throw BackendCrash, or Unsupported for lack of memory.
class KernelTarget {
 public:
  using Buffer = std::shared_ptr<void>;

  virtual ~KernelTarget() = default;
  /// "cuda:<device name>" or "host:<modelled architecture>".
  virtual std::string name() const = 0;

  /// The host's bytes, or a copy of them; they must outlive the buffer.
  virtual std::shared_ptr<const void> share(const void* host, std::size_t bytes) const = 0;
  /// Filled with NaN, so that an element that no kernel writes shows.
  virtual Buffer allocate(std::size_t bytes) const = 0;
  virtual void copy_to_host(void* host, const void* buffer, std::size_t bytes) const = 0;

  /// Each returns when its kernels have finished.
  virtual void run_flash(const kernels::FusedArguments& arguments) const = 0;
  virtual void run_flex(const kernels::FusedArguments& arguments) const = 0;
  virtual void run_math(const kernels::MathArguments& arguments) const = 0;
  virtual void run_fused_backward(const kernels::FusedBackwardArguments& arguments) const = 0;
  virtual void run_math_backward(const kernels::MathBackwardArguments& arguments) const = 0;
};

std::shared_ptr<const KernelTarget> host_target(Architecture architecture);

struct Gpu {
  std::shared_ptr<const KernelTarget> target;      ///< Null if no GPU can be used.
  std::string unavailable;                         ///< Why not.
  Architecture architecture = Architecture::sm90;  ///< The model of its tensor cores.
};

/// CUDA's current device, if it can run the kernels.
Gpu find_gpu();

/// make_kernel_backend, on a target of the caller's choice.
std::unique_ptr<Backend> make_kernel_backend(std::string_view name, std::shared_ptr<const KernelTarget> target,
                                             bool aligned);

}  // namespace attnparity

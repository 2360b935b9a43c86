#pragma once

#include <string>
#include <utility>

#include "framework/call/backend/backend.hpp"

namespace attnparity::ptx {

enum class Finding {
  out_of_bounds,
  host_address,  ///< Out of bounds, at an address that may be one of the host's own.
  misaligned,
  write_to_input,
  undefined_value,  ///< The results depend on shared memory that was read too early, or on an absent lane.
  race,
  barrier,
  endless_loop,
  trap,    ///< Or a failed assertion.
  launch,  ///< A grid, block or size of shared memory that a GPU refuses.
};

struct SourceLine {
  std::string file;  ///< Empty if the PTX has no .loc there.
  int line = 0;
};

/// A kernel broke a rule. The message has the kernel, the block, the thread and the source line.
class KernelFault : public BackendCrash {
 public:
  KernelFault(const std::string& message, Finding finding, SourceLine where)
      : BackendCrash(message), finding_(finding), where_(std::move(where)) {}

  Finding finding() const { return finding_; }
  /// The innermost line that is not in a library of Triton's or CUDA's.
  const SourceLine& where() const { return where_; }

 private:
  Finding finding_;
  SourceLine where_;
};

}  // namespace attnparity::ptx

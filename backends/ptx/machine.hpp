#pragma once

// Runs PTX for sm_80 on the CPU, and checks what a GPU does not. This header is all that a caller needs.

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "attnparity/simt/executor.hpp"
#include "backends/a100.hpp"
#include "backends/ptx/fault.hpp"
#include "backends/ptx/memory.hpp"

namespace attnparity::ptx {

struct Parameter {
  std::size_t offset_bytes;
  std::size_t size_bytes;
};

/// What a launcher needs to know of a kernel.
struct Signature {
  std::string name;  ///< For people.
  std::vector<Parameter> parameters;
  std::size_t parameter_bytes = 0;
  std::size_t static_shared_bytes = 0;
  std::size_t local_bytes = 0;  ///< Of each thread.
  int most_threads = a100::most_threads;
  std::optional<std::array<std::int64_t, 3>> required_threads;
};

/// Why a GPU refuses to launch the kernel with this grid or block; nothing if it takes both.
std::optional<std::string> refusal_of_extents(const Signature& kernel, const simt::Launch& config);

struct Options {
  simt::TensorCore tensor_core = simt::TensorCore::a100;
  /// A block whose warps run more is in an endless loop.
  std::uint64_t most_instructions = std::uint64_t{1} << 28;
};

/// One PTX file, with its variables' memory. Any thread may call its methods.
class Module {
 public:
  /// Throws InputError for text that is not PTX, with the line, and Unsupported for a target past sm_80.
  explicit Module(std::string text);
  ~Module();

  std::vector<std::string> kernels() const;
  /// Decodes the kernel if that is still to do. Throws Unsupported with the instructions that the machine lacks, and
  /// InputError if the kernel is malformed or absent.
  const Signature& signature(std::string_view kernel) const;
  /// The bytes of a .global or .const variable.
  std::optional<std::span<std::byte>> variable(std::string_view name) const;

  /// Returns when the grid has finished. `parameters` is laid out as the signature says, and `config.shared_bytes` is
  /// the dynamic part. Throws as signature() does, or KernelFault: that of the first block that has one.
  void launch(std::string_view kernel, const simt::Launch& config, std::span<const std::byte> parameters,
              const Memory& memory, const Options& options = {}) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace attnparity::ptx

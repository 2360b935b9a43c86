#include "backends/ptx/machine.hpp"

#include <fmt/format.h>

#include <atomic>
#include <map>
#include <mutex>

#include "backends/ptx/decode/decoder.hpp"
#include "backends/ptx/run/grid.hpp"
#include "framework/base/core/error.hpp"

namespace attnparity::ptx {
namespace {

std::string refusal(const Signature& kernel, const std::string& problem) {
  return fmt::format("a GPU refuses to launch {}: {}", kernel.name, problem);
}

void require_launchable(const Grid& grid) {
  const Signature& kernel = grid.program.signature;
  if (const auto reason = refusal_of_extents(kernel, grid.config)) throw KernelFault(*reason, Finding::launch, {});
  if (grid.config.shared_bytes <= a100::most_shared_bytes && grid.shared_bytes() <= a100::most_shared_bytes) return;
  const std::string problem =
      fmt::format("a block may have {} bytes of shared memory, got {}", a100::most_shared_bytes, grid.shared_bytes());
  throw KernelFault(refusal(kernel, problem), Finding::launch, {});
}

}  // namespace

std::optional<std::string> refusal_of_extents(const Signature& kernel, const simt::Launch& config) {
  const auto& [blocks, threads, shared_bytes] = config;
  const std::string block = fmt::format("({}, {}, {})", threads.x, threads.y, threads.z);
  if (!simt::has_valid_extents(config)) {
    return refusal(
        kernel, fmt::format("CUDA allows no ({}, {}, {}) blocks of {} threads", blocks.x, blocks.y, blocks.z, block));
  }
  const auto& required = kernel.required_threads;
  if (threads.x * threads.y * threads.z > kernel.most_threads ||
      (required && *required != std::array{threads.x, threads.y, threads.z})) {
    return refusal(kernel, fmt::format("it was compiled for {} {} threads, got {}", required ? "exactly" : "at most",
                                       kernel.most_threads, block));
  }
  return std::nullopt;
}

struct Module::State {
  struct Kernel {
    std::unique_ptr<const Program> program;
    std::atomic<unsigned> launches = 0;
  };

  explicit State(std::string source) : text(std::move(source)), file(parse_file(text)), variables(file) {}

  Kernel& kernel(std::string_view name) {
    const std::lock_guard lock(mutex);
    Kernel& found = decoded[std::string(name)];
    if (!found.program) found.program = decode_kernel(file, variables, name);
    return found;
  }

  const std::string text;
  const File file;
  const Variables variables;
  std::mutex mutex;
  std::map<std::string, Kernel> decoded;
};

Module::Module(std::string text) : state_(std::make_unique<State>(std::move(text))) {}

Module::~Module() = default;

std::vector<std::string> Module::kernels() const {
  std::vector<std::string> names;
  for (const auto& [name, function] : state_->file.functions) {
    if (function.is_kernel && function.body) names.emplace_back(name);
  }
  return names;
}

const Signature& Module::signature(std::string_view kernel) const { return state_->kernel(kernel).program->signature; }

std::optional<std::span<std::byte>> Module::variable(std::string_view name) const {
  const Variables::Variable* found = state_->variables.find(name);
  return found == nullptr ? std::nullopt : std::optional(found->bytes);
}

void Module::launch(std::string_view kernel, const simt::Launch& config, std::span<const std::byte> parameters,
                    const Memory& memory, const Options& options) const {
  State::Kernel& found = state_->kernel(kernel);
  const Program& program = *found.program;
  if (parameters.size() != program.signature.parameter_bytes) {
    throw InputError(fmt::format("the kernel {} takes {} bytes of parameters, got {}", program.signature.name,
                                 program.signature.parameter_bytes, parameters.size()));
  }
  const Grid grid{program, state_->variables, memory, config, parameters, options, found.launches++};
  require_launchable(grid);
  run_grid(grid);
}

}  // namespace attnparity::ptx

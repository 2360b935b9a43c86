#include "backends/ptx/machine.hpp"

#include <fmt/format.h>

#include <atomic>
#include <map>
#include <mutex>

#include "backends/ptx/decode/decoder.hpp"
#include "backends/ptx/run/grid.hpp"
#include "framework/base/core/error.hpp"

namespace attnparity::ptx {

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
    throw InputError(fmt::format("the kernel {} takes {} bytes of parameters, got {}", program.name,
                                 program.signature.parameter_bytes, parameters.size()));
  }
  run_grid({program, state_->variables, memory, config, parameters, options, found.launches++});
}

}  // namespace attnparity::ptx

#include "backends/ptx/machine.hpp"

namespace attnparity::ptx {
struct Module::State {};
Module::Module(std::string) { throw Unsupported("the machine is being written"); }
Module::~Module() = default;
std::vector<std::string> Module::kernels() const { return {}; }
const Signature& Module::signature(std::string_view) const { throw Unsupported("the machine is being written"); }
std::optional<std::span<std::byte>> Module::variable(std::string_view) const { return {}; }
void Module::launch(std::string_view, const simt::Launch&, std::span<const std::byte>, const Memory&,
                    const Options&) const {}
}  // namespace attnparity::ptx

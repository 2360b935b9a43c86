#pragma once

#include <memory>

#include "backends/ptx/program.hpp"
#include "backends/ptx/variables.hpp"

namespace attnparity::ptx {

/// Throws Unsupported with all that the kernel uses and the machine lacks, or InputError.
std::unique_ptr<Program> decode_kernel(const File& file, const Variables& variables, std::string_view name);

}  // namespace attnparity::ptx

#pragma once

#include <functional>

#include "tools/cli/exit_code.hpp"

namespace attnparity::cli {

using Action = std::function<ExitCode()>;

/// What the arguments ask for: a command, or printing help or the version. Throws InputError on bad usage.
Action parse_command_line(int argc, const char* const* argv);

}  // namespace attnparity::cli

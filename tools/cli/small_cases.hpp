#pragma once

#include <optional>
#include <string>

#include "framework/explain/investigate.hpp"
#include "tools/cli/invocation.hpp"
#include "tools/wiring/lineup.hpp"

namespace attnparity::cli {

/// Options that save each shrunk case in `folder`, and give its result the commands that replay it. Without a folder
/// they write nothing, and the result names the flag. A case that cannot be saved is a failed write, as
/// for try_write(). `lineup` must outlive them. Throws InputError.
InvestigationOptions saving_small_cases(const std::optional<std::string>& folder, const Lineup& lineup,
                                        const Invocation& invocation);

/// With `backend` alone, and only the plugin that it comes from.
Invocation on_one_backend(const Invocation& invocation, const std::string& backend, const Lineup& lineup);

}  // namespace attnparity::cli

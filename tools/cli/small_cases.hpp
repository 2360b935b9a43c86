#pragma once

#include <optional>
#include <string>

#include "framework/harness/investigate.hpp"
#include "tools/wiring/lineup.hpp"

namespace attnparity::cli {

/// Options that save each shrunk case in `folder`, and give its result the commands that replay it. Without a folder
/// they write nothing, and the result names the flag. A case that cannot be saved is a failed write, as
/// for try_write(). `lineup` must outlive them. Throws InputError.
InvestigationOptions saving_small_cases(const std::optional<std::string>& folder, const Lineup& lineup,
                                        const BackendOptions& backend_options);

}  // namespace attnparity::cli

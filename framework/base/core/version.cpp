#include "framework/base/core/version.hpp"

namespace attnparity::inline base {

std::string_view version() { return ATTNPARITY_VERSION; }

}  // namespace attnparity::inline base

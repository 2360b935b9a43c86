#include "framework/core/version.hpp"

namespace attnparity {

std::string_view version() { return ATTNPARITY_VERSION; }

}  // namespace attnparity

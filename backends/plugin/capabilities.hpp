#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "framework/call/backend/features.hpp"

namespace attnparity {

/// The bits of an ap_backend.
struct Declared {
  std::uint64_t capabilities = 0;
  std::uint64_t features = 0;
};

/// What `problem` needs that is not declared, beyond features_of(), as "does not take bf16 or strided views"; nothing
/// if all is declared.
std::optional<std::string> missing_capabilities(const Problem& problem, const Declared& declared);

/// No bit stands for a score_mod, so a plugin that sets them all is still not given one.
Features features_of(const Declared& declared);

}  // namespace attnparity

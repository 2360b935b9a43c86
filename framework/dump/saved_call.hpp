#pragma once

#include <optional>
#include <string>
#include <vector>

#include "framework/backend/backend.hpp"
#include "framework/dump/layers.hpp"
#include "framework/dump/settings.hpp"

namespace attnparity {

struct SavedOutput {
  std::string backend;  ///< NAME for `out.NAME`, and "out" for `out`.
  Profile profile;
  Outputs outputs;
};

/// One layer of a dump, ready to be judged: validated, and viewed as (batch, heads, length, dim).
struct SavedCall {
  Problem problem;
  std::vector<SavedOutput> outputs;
  std::string description;                  ///< The layout, mask, score terms and profiles, in words.
  std::optional<std::string> warning = {};  ///< A doubt about how it was read.
};

/// `given` overrides the dump's settings. The layer must have no missing_tensors(). Throws InputError, which names
/// another layout if that one would fit.
SavedCall read_call(const LayerReader& reader, const CallSettings& given);

}  // namespace attnparity

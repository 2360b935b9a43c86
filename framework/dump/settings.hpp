#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "framework/dump/layers.hpp"
#include "framework/dump/layout.hpp"
#include "framework/mask/presets.hpp"
#include "framework/problem/profile.hpp"

namespace attnparity {

/// What the tensors of a call cannot say about it.
struct CallSettings {
  std::optional<std::string> mask = {};  ///< An expression.
  std::optional<Alignment> causal = {};
  std::optional<double> scale = {};
  std::optional<double> softcap = {};
  std::optional<Layout> layout = {};
  std::optional<Profile> profile = {};  ///< Of every output, whatever the dump says of each.
};

/// Whether a metadata key is one that we read, such as "scale" or "layers.3.profile.eager".
bool names_a_setting(std::string_view key);

/// `given`, with each field it leaves unset, but for the profile, taken from the dump. Throws InputError.
CallSettings complete_settings(const CallSettings& given, const LayerReader& reader);

/// The profile of the output with this suffix: the given one, else the dump's, else `fused`. Throws InputError.
Profile output_profile(const CallSettings& given, const LayerReader& reader, const std::string& output_suffix);

}  // namespace attnparity

#pragma once

#include "framework/dump/unapplied_settings.hpp"

namespace attnparity {

/// The item, without its name, if the tensor `name` has the shape of an output, a gradient, an LSE, a mask or the
/// lengths of the call, or is a setting; unless reading it would change nothing.
std::optional<Unread> unread_tensor(const LayerReader& reader, const std::string& name, const SavedCall& call,
                                    const SettingContext& context);

}  // namespace attnparity

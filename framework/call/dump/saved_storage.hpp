#pragma once

#include "framework/call/dump/settings.hpp"
#include "framework/call/problem/problem.hpp"

namespace attnparity::inline call {

/// The layer's offsets, tables and descales, not yet validated. One that could mean something else is left unread, and
/// so stays open. Throws InputError.
Storage read_storage(const LayerReader& reader, const CallSettings& settings);

/// `problem` with the layer's dropout. Throws InputError.
Problem with_saved_dropout(const Problem& problem, const LayerReader& reader, const CallSettings& settings);

}  // namespace attnparity::inline call

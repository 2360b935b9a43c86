#pragma once

namespace attnparity::inline record {

/// Isolated: every backend gets the same Q, K and V. Propagated: each feeds its own next layer.
enum class Mode { isolated, propagated };

}  // namespace attnparity::inline record

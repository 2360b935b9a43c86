#pragma once

#include <string>

#include "framework/base/core/index.hpp"

namespace attnparity {

inline constexpr std::string_view erase_line = "\r\x1b[K";

struct ProgressState {
  std::string label;
  Index done = 0;
  Index total = 0;  ///< 0 until it is known.
};

/// What to write to standard error as work goes on. Work that ends soon gets nothing.
class ProgressText {
 public:
  /// A bar that is drawn over itself, or an occasional plain line for a log.
  enum class Style { bar, lines };

  explicit ProgressText(Style style) : style_(style) {}

  /// Empty unless an update is due, `seconds` into the work.
  std::string update(const ProgressState& state, double seconds);
  /// Erases the bar, if one was drawn.
  std::string finish() const;

 private:
  Style style_;
  double last_update_seconds_ = 0;
};

}  // namespace attnparity

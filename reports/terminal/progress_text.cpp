#include "reports/terminal/progress_text.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "reports/text.hpp"

namespace attnparity {
namespace {

constexpr double first_bar_seconds = 0.5;
constexpr double line_interval_seconds = 10;
// Together these stay within 80 columns: a bar that wraps cannot be drawn over.
constexpr Index bar_width = 24;
constexpr Index stage_width = 30;

}  // namespace

std::string ProgressText::update(const ProgressState& state, double seconds) {
  const double due = style_ == Style::bar ? first_bar_seconds : last_update_seconds_ + line_interval_seconds;
  if (seconds < due) return "";
  last_update_seconds_ = seconds;
  const std::string label = printable(state.label);
  const std::string steps = state.total > 0 ? fmt::format("{}/{} done, ", state.done, state.total) : "";
  if (style_ == Style::lines) return fmt::format("attnparity: {}{:.0f} s: {}\n", steps, seconds, label);
  const Index filled = std::clamp<Index>(bar_width * state.done / std::max<Index>(state.total, 1), 0, bar_width);
  return fmt::format("{}[{:<{}}] {}{:.0f} s: {}", erase_line, std::string(filled, '#'), bar_width, steps, seconds,
                     clipped(label, stage_width));
}

std::string ProgressText::finish() const {
  return std::string(style_ == Style::bar && last_update_seconds_ > 0 ? erase_line : "");
}

}  // namespace attnparity

#include "tools/cli/progress_meter.hpp"

#include <chrono>
#include <condition_variable>

#include "tools/cli/console.hpp"

namespace attnparity::cli {

Progress ProgressMeter::callback() {
  return [this](std::string_view label, Index done, Index total) {
    const std::lock_guard lock(mutex_);
    state_ = {std::string(label), done, total};
  };
}

void ProgressMeter::show_until(const std::stop_token& stop) {
  constexpr std::chrono::milliseconds tick{200};
  const auto start = std::chrono::steady_clock::now();
  ProgressText text(can_draw_progress() ? ProgressText::Style::bar : ProgressText::Style::lines);
  std::condition_variable_any sleeper;
  std::unique_lock lock(mutex_);
  while (!sleeper.wait_for(lock, stop, tick, [&] { return stop.stop_requested(); })) {
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    write_status(text.update(state_, elapsed.count()));
  }
  write_status(text.finish());
}

}  // namespace attnparity::cli

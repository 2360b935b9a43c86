#pragma once

#include <mutex>
#include <thread>

#include "framework/base/core/progress.hpp"
#include "reports/terminal/progress_text.hpp"

namespace attnparity::cli {

/// Shows progress on standard error while it lives. It has a thread of its own, so that one long step still shows.
class ProgressMeter {
 public:
  /// Valid while the meter lives.
  Progress callback();

 private:
  void show_until(const std::stop_token& stop);

  std::mutex mutex_;
  ProgressState state_{"preparing"};
  std::jthread thread_{[this](const std::stop_token& stop) { show_until(stop); }};  // Last, so it stops first.
};

}  // namespace attnparity::cli

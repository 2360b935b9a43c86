#pragma once

#include <nanobind/nanobind.h>

#include <functional>
#include <optional>
#include <type_traits>
#include <utility>

#include "framework/base/core/progress.hpp"

namespace attnparity::python {

/// Runs `work` on this thread with the GIL released. Python's signal handlers still run, and what one raises, such
/// as KeyboardInterrupt, stops the work and is raised here.
void run_without_gil(const std::function<void()>& work);

/// Has run_without_gil() call `tick` some times a second, with the GIL, on this thread alone. None ends that.
void call_while_working(nanobind::object tick);

/// Passes the progress of work without the GIL on to `callback`, which must outlive it.
Progress progress_through(nanobind::handle callback);

/// Makes Python's exit safe while a daemon thread is in run_without_gil(). Call it once, as the module is imported.
void stop_calls_at_exit();

/// run_without_gil() for work that returns a value.
template <class Work>
auto without_gil(const Work& work) {
  std::optional<std::invoke_result_t<Work>> result;
  run_without_gil([&] { result.emplace(work()); });
  return std::move(*result);
}

}  // namespace attnparity::python

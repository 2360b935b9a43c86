#include "tools/python/binding/without_gil.hpp"

#include <nanobind/nanobind.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "framework/base/core/interruption.hpp"

// While Python shuts down, it ends any other thread that asks for the GIL with pthread_exit, which cannot unwind
// through noexcept frames and aborts. exit() then destroys statics that such a thread may be reading. So just before
// the shutdown, every other thread's call is stopped, and the thread sleeps until the process ends.

namespace attnparity::python {
namespace {

namespace nb = nanobind;

std::atomic<std::thread::id> exiting_thread;
std::atomic<int> threads_in_calls{0};
thread_local int call_depth = 0;  ///< A user's function may call us in turn.

thread_local nb::handle working_tick;  ///< Owned, but never freed as a thread ends, when it has no GIL.

bool another_thread_exits() {
  const std::thread::id exiting = exiting_thread;
  return exiting != std::thread::id() && exiting != std::this_thread::get_id();
}

/// Only without the GIL.
void sleep_if_exiting() {
  if (!another_thread_exits()) return;
  --threads_in_calls;
  while (true) ::pause();
}

/// Releases the GIL, and counts the thread as one that the exit must wait for until it has the GIL again.
class ReleasedCall {
 public:
  ReleasedCall() {
    if (call_depth++ == 0) ++threads_in_calls;
    state_ = PyEval_SaveThread();
    sleep_if_exiting();
  }
  ReleasedCall(const ReleasedCall&) = delete;
  ReleasedCall& operator=(const ReleasedCall&) = delete;
  ~ReleasedCall() {
    while (true) {
      sleep_if_exiting();
      PyEval_RestoreThread(state_);
      if (!another_thread_exits()) break;
      state_ = PyEval_SaveThread();  // The exit began while this thread waited for the GIL.
    }
    if (--call_depth == 0) --threads_in_calls;
  }

 private:
  PyThreadState* state_;
};

/// Our own loops stop within a second. A user's function in a gate may never return, so the wait has an end.
void stop_other_threads() {
  using namespace std::chrono_literals;
  exiting_thread = std::this_thread::get_id();
  const nb::gil_scoped_release released;
  const auto deadline = std::chrono::steady_clock::now() + 5s;
  while (threads_in_calls > 0 && std::chrono::steady_clock::now() < deadline) std::this_thread::sleep_for(1ms);
}

/// Otherwise Python's error is set: a signal's handler may raise in the middle of the tick.
bool tick_succeeds() { return !working_tick || nb::steal(PyObject_CallNoArgs(working_tick.ptr())).is_valid(); }

}  // namespace

Progress progress_through(nb::handle callback) {
  return [callback](std::string_view label, Index done, Index total) {
    const nb::gil_scoped_acquire gil;
    callback(nb::str(label.data(), label.size()), done, total);
  };
}

void call_while_working(nb::object tick) {
  std::exchange(working_tick, tick.is_none() ? nb::handle() : tick.release()).dec_ref();
}

void run_without_gil(const std::function<void()>& work) {
  std::exception_ptr raised;
  const auto should_stop = [&] {
    if (another_thread_exits()) return true;
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0 || !tick_succeeds()) raised = std::make_exception_ptr(nb::python_error());
    return raised != nullptr;
  };
  try {
    const ReleasedCall released;
    run_interruptibly(work, should_stop);
  } catch (...) {
    if (!raised) throw;
  }
  if (raised) std::rethrow_exception(raised);
}

// Another exit handler may still wait for one of those threads, so they must be stopped last. atexit drops its
// handlers' arguments once it has run them all. multiprocessing also drops them, unrun, in a forked child.
void stop_calls_at_exit() {
  static bool handlers_ran = false;
  const nb::capsule after_handlers(&handlers_ran, [](void* /*flag*/) noexcept {
    if (handlers_ran) stop_other_threads();
  });
  const nb::object handler = nb::cpp_function([](nb::handle /*after_handlers*/) { handlers_ran = true; });
  nb::module_::import_("atexit").attr("register")(handler, after_handlers);
  ::pthread_atfork(nullptr, nullptr, [] { threads_in_calls = call_depth > 0 ? 1 : 0; });
}

}  // namespace attnparity::python

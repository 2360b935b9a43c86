#include "tools/python/binding/without_gil.hpp"

#include <nanobind/nanobind.h>

#include "framework/core/interruption.hpp"

namespace attnparity::python {

namespace nb = nanobind;

void run_without_gil(const std::function<void()>& work) {
  std::exception_ptr raised;
  const auto handler_raised = [&] {
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) raised = std::make_exception_ptr(nb::python_error());
    return raised != nullptr;
  };
  try {
    const nb::gil_scoped_release released;
    run_interruptibly(work, handler_raised);
  } catch (...) {
    if (!raised) throw;
  }
  if (raised) std::rethrow_exception(raised);
}

}  // namespace attnparity::python

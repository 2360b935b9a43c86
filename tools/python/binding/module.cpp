#include <nanobind/stl/string_view.h>

#include "framework/base/core/error.hpp"
#include "framework/base/core/parallel.hpp"
#include "framework/base/core/version.hpp"
#include "framework/base/linalg/simd_limit.hpp"
#include "tools/python/binding/bindings.hpp"
#include "tools/python/binding/without_gil.hpp"

namespace nb = nanobind;
using namespace attnparity;
using namespace attnparity::python;

NB_MODULE(_core, module) {
  nb::set_leak_warnings(false);  // Tracebacks and other libraries' caches may hold our objects at exit.
  const nb::exception<InputError> input_error(module, "InputError", PyExc_ValueError);
  stop_calls_at_exit();

  module.def("version", version);
  module.def("set_thread_count", set_thread_count, nb::arg("count"));
  module.def("thread_count", thread_count);
  module.def("hold_to_avx2", hold_to_avx2, nb::arg("is_held"));
  bind_tensor(module);
  bind_mask(module);
  bind_report(module);
  bind_score_mod(module);
  bind_problem(module);
  bind_check(module);
  bind_backend(module);
  bind_gate(module);
  bind_model(module);
  bind_runs(module);
  bind_ptx(module);
}

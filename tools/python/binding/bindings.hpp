#pragma once

#include <nanobind/nanobind.h>

namespace attnparity::python {

// Each adds its part to the module attnparity._core. The build writes attnparity/_core.pyi from them.

void bind_tensor(nanobind::module_& module);
void bind_mask(nanobind::module_& module);
void bind_report(nanobind::module_& module);
void bind_score_mod(nanobind::module_& module);
void bind_problem(nanobind::module_& module);
void bind_check(nanobind::module_& module);
void bind_backend(nanobind::module_& module);
void bind_gate(nanobind::module_& module);
void bind_model(nanobind::module_& module);
void bind_runs(nanobind::module_& module);
void bind_ptx(nanobind::module_& module);

}  // namespace attnparity::python

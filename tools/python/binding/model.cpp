#include "tools/python/binding/bindings.hpp"

namespace attnparity::python {

void bind_model(nanobind::module_& /*module*/) {}

}  // namespace attnparity::python

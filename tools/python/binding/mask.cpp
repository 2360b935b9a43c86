#include "framework/mask/mask.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "framework/mask/dense.hpp"
#include "framework/mask/expression.hpp"
#include "framework/mask/presets.hpp"
#include "tools/python/binding/bindings.hpp"
#include "tools/python/binding/without_gil.hpp"

namespace attnparity::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

/// (batch, heads, Lq, Lk).
using Sizes = std::array<Index, 4>;

MaskShape shape_of(const Sizes& sizes) { return {sizes[0], sizes[1], sizes[2], sizes[3]}; }

Mask from_boolean(const Sizes& shape, const Tensor& visible) { return mask_from_tensor(shape_of(shape), visible); }

std::optional<Mask> from_additive(const Sizes& shape, const Tensor& bias) {
  return without_gil([&] { return mask_from_additive(shape_of(shape), bias); });
}

Mask from_expression(const Sizes& shape, const std::string& source, const std::map<std::string, Tensor>& tensors) {
  return without_gil([&] { return expression_mask(shape_of(shape), source, tensors); });
}

}  // namespace

void bind_mask(nb::module_& module) {
  nb::class_<Mask>(module, "Mask")
      .def_static("from_boolean", from_boolean, "shape"_a, "visible"_a)
      .def_static("from_additive", from_additive, "shape"_a, "bias"_a)
      .def_static("from_expression", from_expression, "shape"_a, "source"_a, "tensors"_a)
      .def("__and__", intersect)
      .def("dense", [](const Mask& self) { return without_gil([&] { return dense_mask(self); }); });
}

}  // namespace attnparity::python

#include "framework/call/mask/mask.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "framework/call/mask/audit.hpp"
#include "framework/call/mask/dense.hpp"
#include "framework/call/mask/expression.hpp"
#include "framework/call/mask/presets.hpp"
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

MaskComparison compare(const Mask& a, const std::string& a_name, const Mask& b, const std::string& b_name) {
  return without_gil([&] { return compare_masks(a, a_name, b, b_name); });
}

}  // namespace

void bind_mask(nb::module_& module) {
  nb::class_<Mask>(module, "Mask")
      .def_static("from_boolean", from_boolean, "shape"_a, "visible"_a)
      .def_static("from_additive", from_additive, "shape"_a, "bias"_a)
      .def_static("from_expression", from_expression, "shape"_a, "source"_a, "tensors"_a)
      .def_static(
          "full", [](const Sizes& shape) { return Mask::full(shape_of(shape)); }, "shape"_a)
      .def("describe", [](const Mask& self) { return self.rule().describe(); })
      .def("__or__", unite)
      .def("__and__", intersect)
      .def("dense", [](const Mask& self) { return without_gil([&] { return dense_mask(self); }); });

  nb::class_<MaskComparison>(module, "MaskComparison")
      .def_ro("a", &MaskComparison::a)
      .def_ro("b", &MaskComparison::b)
      .def_ro("only_in_a", &MaskComparison::only_in_a)
      .def_ro("only_in_b", &MaskComparison::only_in_b)
      .def_ro("first_disagreements", &MaskComparison::first_disagreements);

  module.def("compare_masks", compare, "a"_a, "a_name"_a, "b"_a, "b_name"_a);
  module.def(
      "only_hides", [](const Tensor& additive) { return without_gil([&] { return only_hides(additive); }); },
      "additive"_a);
}

}  // namespace attnparity::python

#include "framework/base/tensor/tensor.hpp"

#include <fmt/format.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <ranges>

#include "framework/base/core/error.hpp"
#include "tools/python/binding/bindings.hpp"
#include "tools/python/binding/without_gil.hpp"

namespace attnparity::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;
using Code = nb::dlpack::dtype_code;
using HostArray = nb::ndarray<nb::ro, nb::device::cpu>;

nb::dlpack::dtype dlpack_type(DType dtype) {
  Code code = is_float(dtype) ? Code::Float : Code::Int;
  if (dtype == DType::bf16) code = Code::Bfloat;
  if (dtype == DType::boolean) code = Code::Bool;
  if (dtype == DType::u8) code = Code::UInt;
  if (is_fp8(dtype)) code = dtype == DType::e4m3 ? Code::Float8_E4M3FN : Code::Float8_E5M2;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_bytes(dtype)), 1};
}

DType dtype_of(const HostArray& array) {
  constexpr std::array dtypes{DType::boolean, DType::u8,   DType::i8,   DType::i16,  DType::i32,  DType::i64,
                              DType::e4m3,    DType::e5m2, DType::fp16, DType::bf16, DType::fp32, DType::fp64};
  const auto found = std::ranges::find(dtypes, array.dtype(), dlpack_type);
  if (found == dtypes.end()) throw nb::type_error("the dtype is not supported");
  return *found;
}

Tensor view_of(const HostArray& array, DType dtype) {
  if (array.data() == nullptr && array.size() > 0) {
    throw InputError(
        "the tensor holds no memory of its own, like a wrapper subclass or a zero tensor: pass a plain one");
  }
  if (reinterpret_cast<std::uintptr_t>(array.data()) % size_bytes(dtype) != 0) {
    throw InputError(fmt::format("the data must be aligned to {} bytes", size_bytes(dtype)));
  }
  // The last owner may be any thread: an ndarray takes the GIL to release its source.
  return {std::make_shared<const HostArray>(array), const_cast<void*>(array.data()), dtype,
          Dims(array.shape_ptr(), array.shape_ptr() + array.ndim()),
          Dims(array.stride_ptr(), array.stride_ptr() + array.ndim())};
}

nb::ndarray<nb::array_api> exported(const Tensor& tensor, DType dtype) {
  const std::vector<std::size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const nb::object owner = nb::cast(tensor, nb::rv_policy::copy);
  return {tensor.bytes(),          shape.size(),       shape.data(),          owner,
          tensor.strides().data(), dlpack_type(dtype), nb::device::cpu::value};
}

/// Copies `source` into the part of `target` that starts at `corner`.
void assign_at(const Tensor& target, const Dims& corner, const Tensor& source) {
  if (std::ssize(corner) != target.rank() || source.rank() != target.rank()) throw nb::index_error("wrong rank");
  Tensor part = target;
  for (int axis = 0; axis < target.rank(); ++axis) {
    const Index end = corner[axis] + source.size(axis);
    if (corner[axis] < 0 || end > target.size(axis)) throw nb::index_error("the source does not fit");
    part = part.sliced(axis, corner[axis], end);
  }
  run_without_gil([&] { part.assign(source); });
}

Tensor permuted(const Tensor& tensor, const std::vector<int>& axes) {
  if (!std::ranges::is_permutation(axes, std::views::iota(0, tensor.rank()))) throw nb::index_error("wrong axes");
  return tensor.permuted(axes);
}

/// The integers that stand in for a dtype which NumPy's DLPack, or an older one, does not know.
DType bits_of(DType dtype) { return dtype == DType::bf16 ? DType::i16 : is_fp8(dtype) ? DType::u8 : dtype; }

Tensor import_bits(const HostArray& bits, std::string_view name) {
  if (dtype_of(bits) != bits_of(parse_dtype(name))) throw nb::type_error("the bits are of another size");
  return view_of(bits, parse_dtype(name));
}

}  // namespace

void bind_tensor(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor")
      .def_static(
          "from_dlpack", [](const HostArray& array) { return view_of(array, dtype_of(array)); }, "array"_a.noconvert(),
          nb::sig("def from_dlpack(array: object) -> Tensor"))
      .def_static("from_bits", import_bits, "bits"_a.noconvert(), "dtype"_a,
                  nb::sig("def from_bits(bits: object, dtype: str) -> Tensor"))
      .def_static(
          "zeros", [](std::string_view dtype, const Dims& shape) { return Tensor::zeros(parse_dtype(dtype), shape); },
          "dtype"_a, "shape"_a)
      .def(
          "to_dlpack", [](const Tensor& self) { return exported(self, self.dtype()); },
          nb::sig("def to_dlpack(self) -> typing.Any"))
      .def(
          "to_dlpack_bits", [](const Tensor& self) { return exported(self, bits_of(self.dtype())); },
          nb::sig("def to_dlpack_bits(self) -> typing.Any"))
      .def_prop_ro("dtype", [](const Tensor& self) { return dtype_name(self.dtype()); })
      .def_prop_ro("is_float", [](const Tensor& self) { return is_float(self.dtype()); })
      .def_prop_ro("shape", &Tensor::shape)
      .def("broadcasts_to", &Tensor::broadcasts_to, "shape"_a)
      .def("broadcast_to", &Tensor::broadcast_to, "shape"_a)
      .def("unbroadcast", &Tensor::unbroadcast)
      .def("permuted", permuted, "axes"_a)
      .def("contiguous", [](const Tensor& self) { return without_gil([&] { return self.contiguous(); }); })
      .def("to", [](const Tensor& self,
                    const std::string& dtype) { return without_gil([&] { return self.to(parse_dtype(dtype)); }); })
      .def("assign_at", assign_at, "corner"_a, "source"_a);
}

}  // namespace attnparity::python

#include "framework/io/torch_objects.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "framework/core/error.hpp"
#include "framework/io/npy.hpp"

namespace attnparity {
namespace {

using Kind = Pickled::Kind;

/// How many elements a view may have beyond its storage's, by overlapping itself as Tensor.unfold does.
constexpr Index max_repeated_elems = Index{1} << 26;

/// By the name of a storage class, or of a torch.dtype.
std::optional<DType> dtype_of(std::string_view name) {
  static const std::map<std::string_view, DType> dtypes{{"BoolStorage", DType::boolean},  {"bool", DType::boolean},
                                                        {"ByteStorage", DType::u8},       {"uint8", DType::u8},
                                                        {"CharStorage", DType::i8},       {"int8", DType::i8},
                                                        {"ShortStorage", DType::i16},     {"int16", DType::i16},
                                                        {"IntStorage", DType::i32},       {"int32", DType::i32},
                                                        {"LongStorage", DType::i64},      {"int64", DType::i64},
                                                        {"HalfStorage", DType::fp16},     {"float16", DType::fp16},
                                                        {"BFloat16Storage", DType::bf16}, {"bfloat16", DType::bf16},
                                                        {"FloatStorage", DType::fp32},    {"float32", DType::fp32},
                                                        {"DoubleStorage", DType::fp64},   {"float64", DType::fp64}};
  const auto found = dtypes.find(name);
  return found == dtypes.end() ? std::nullopt : std::optional(found->second);
}

bool names_an_element_type(std::string_view module, std::string_view name) {
  const auto begins_name = [&](std::string_view family) { return name.starts_with(family); };
  if (name.ends_with("Storage")) return module == "torch" || module == "torch.cuda" || module == "torch.storage";
  return module == "torch" &&
         std::ranges::any_of(
             std::initializer_list<std::string_view>{"bool", "int", "uint", "float", "bfloat", "complex"}, begins_name);
}

const Pickled& item(const Pickled& parent, std::size_t index, Kind kind, std::string_view what) {
  if (index < parent.items.size() && parent.items[index]->kind == kind) return *parent.items[index];
  throw InputError(fmt::format("damaged: the pickle gives no valid {}", what));
}

Dims sizes(const Pickled& arguments, std::size_t index, std::string_view what) {
  const Pickled& list = item(arguments, index, Kind::sequence, what);
  if (list.items.size() > max_stored_rank) throw InputError(fmt::format("its {} has {} axes", what, list.items.size()));
  Dims dims(list.items.size());
  for (std::size_t axis = 0; axis < dims.size(); ++axis) dims[axis] = item(list, axis, Kind::integer, what).integer;
  return dims;
}

/// Whether a view that is not empty lies within `storage_elems`.
bool lies_within(Index storage_elems, Index offset, const Dims& shape, const Dims& strides) {
  Index last = offset;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    Index span = 0;
    if (strides[axis] < 0 || __builtin_mul_overflow(shape[axis] - 1, strides[axis], &span)) return false;
    if (__builtin_add_overflow(last, span, &last)) return false;
  }
  return offset >= 0 && last < storage_elems;
}

Tensor strided_view(const Tensor& storage, Index offset, const Dims& shape, Dims strides) {
  if (element_count(shape) == 0) return Tensor::zeros(storage.dtype(), shape);
  if (strides.size() != shape.size() || !lies_within(storage.numel(), offset, shape, strides)) {
    throw InputError(fmt::format("shape {} with strides {} at offset {} reaches outside its storage of {} elements",
                                 format_dims(shape), format_dims(strides), offset, storage.numel()));
  }
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 1;  // It may be anything, even too large to turn into bytes.
  }
  Tensor view(std::make_shared<Tensor>(storage), storage.bytes() + offset * size_bytes(storage.dtype()),
              storage.dtype(), shape, strides);
  if (view.unbroadcast().numel() <= storage.numel() + max_repeated_elems) return view;
  throw InputError(fmt::format("shape {} with strides {} repeats its storage of {} elements too often",
                               format_dims(shape), format_dims(strides), storage.numel()));
}

/// Protocol 2 has no bytes: it writes them as a call that encodes text, each letter of which is one byte.
std::string bytes_of(const Pickled& value) {
  constexpr std::size_t most = 16;  // More than a number takes.
  if (value.kind == Kind::bytes) return std::string(value.text.substr(0, most));
  const std::string_view utf8 = item(item(value, 1, Kind::sequence, "number"), 0, Kind::text, "number").text;
  std::string bytes;
  for (std::size_t i = 0; i < utf8.size() && bytes.size() < most; ++i) {
    const bool two_bytes = (utf8[i] & 0x80) != 0 && i + 1 < utf8.size();
    bytes += two_bytes ? static_cast<char>(((utf8[i] & 3) << 6) | (utf8[i + 1] & 0x3F)) : utf8[i];
    if (two_bytes) ++i;
  }
  return bytes;
}

/// From (numpy.dtype(code, ...), bytes), as `1 / numpy.sqrt(64)` is pickled.
StoredTensor numpy_scalar(const Pickled& arguments) {
  const Pickled& dtype_arguments = item(item(arguments, 0, Kind::call, "dtype"), 1, Kind::sequence, "dtype");
  const std::string_view code = item(dtype_arguments, 0, Kind::text, "dtype").text.substr(0, 16);
  const std::optional<DType> dtype = numpy_dtype(code);
  if (!dtype) return Unreadable::of_dtype(code, Dims{});
  const std::string bytes = arguments.items.size() == 2 ? bytes_of(*arguments.items[1]) : "";
  if (bytes.size() != size_bytes(*dtype)) throw InputError("damaged: the pickle gives no valid number");
  return tensor_at({nullptr, bytes}, *dtype, {}).clone();
}

}  // namespace

Callee identify(const Pickled& global) {
  static const std::map<std::string, Callee> known{{"torch._utils._rebuild_tensor", Callee::tensor},
                                                   {"torch._utils._rebuild_tensor_v2", Callee::tensor},
                                                   {"torch._utils._rebuild_tensor_v3", Callee::tensor_with_dtype},
                                                   {"torch._utils._rebuild_parameter", Callee::parameter},
                                                   {"torch._utils._rebuild_parameter_with_state", Callee::parameter},
                                                   {"torch._tensor._rebuild_from_type_v2", Callee::tensor_subclass},
                                                   {"collections.OrderedDict", Callee::dictionary},
                                                   {"collections.defaultdict", Callee::dictionary},
                                                   {"numpy.core.multiarray.scalar", Callee::numpy_scalar},
                                                   {"numpy._core.multiarray.scalar", Callee::numpy_scalar},
                                                   {"numpy.dtype", Callee::inert},
                                                   {"_codecs.encode", Callee::inert},
                                                   {"torch.Tensor", Callee::inert},
                                                   {"torch.Size", Callee::inert},
                                                   {"torch.device", Callee::inert},
                                                   {"builtins.dict", Callee::inert},
                                                   {"builtins.list", Callee::inert},
                                                   {"__builtin__.dict", Callee::inert},
                                                   {"__builtin__.list", Callee::inert}};
  const std::string_view module = item(global, 0, Kind::text, "module").text.substr(0, 100);
  const std::string_view name = global.text.substr(0, 100);
  if (names_an_element_type(module, name)) return Callee::inert;
  if (const auto found = known.find(fmt::format("{}.{}", module, name)); found != known.end()) return found->second;
  throw InputError(
      fmt::format("the pickle names {}.{}, and pickled code is never run. Save only dense torch tensors, numbers and "
                  "strings, in dictionaries and lists",
                  module, name));
}

std::optional<StoredTensor> TensorRebuilder::rebuild(const Pickled& call) {
  Callee callee = identify(item(call, 0, Kind::global, "function"));
  const Pickled* arguments = &item(call, 1, Kind::sequence, "arguments");
  if (callee == Callee::parameter) {  // (tensor, requires_grad, ...)
    const Pickled& data = item(*arguments, 0, Kind::call, "parameter");
    callee = identify(item(data, 0, Kind::global, "function"));
    arguments = &item(data, 1, Kind::sequence, "arguments");
  }
  if (callee == Callee::tensor_subclass) {  // (function, type, arguments, attributes)
    callee = identify(item(*arguments, 0, Kind::global, "function"));
    arguments = &item(*arguments, 2, Kind::sequence, "arguments");
  }
  if (callee == Callee::numpy_scalar) return numpy_scalar(*arguments);
  if (callee == Callee::tensor || callee == Callee::tensor_with_dtype) return view_of_storage(*arguments, callee);
  return std::nullopt;
}

/// From (storage, offset, shape, strides, requires_grad, hooks[, dtype][, flags]), where the storage is the persistent
/// id ("storage", class, key, device, size). The bytes are the same whatever the device.
StoredTensor TensorRebuilder::view_of_storage(const Pickled& arguments, Callee callee) {
  const Pickled& id = item(item(arguments, 0, Kind::persistent_id, "storage"), 0, Kind::sequence, "storage");
  const bool own_dtype = callee == Callee::tensor_with_dtype;
  const std::string_view type = item(own_dtype ? arguments : id, own_dtype ? 6 : 1, Kind::global, "dtype").text;
  const std::optional<DType> dtype = dtype_of(type);
  if (!dtype) return Unreadable::of_dtype(type, sizes(arguments, 2, "shape"));
  if (const std::size_t flags = own_dtype ? 7 : 6;
      flags < arguments.items.size() && !arguments.items[flags]->items.empty()) {
    throw InputError("it is a lazily negated or conjugated view: save its clone()");
  }
  return strided_view(storage(item(id, 2, Kind::text, "storage").text.substr(0, 100), *dtype),
                      item(arguments, 1, Kind::integer, "offset").integer, sizes(arguments, 2, "shape"),
                      sizes(arguments, 3, "strides"));
}

const Tensor& TensorRebuilder::storage(std::string_view key, DType dtype) {
  if (const auto found = storages_.find(key); found != storages_.end()) {
    if (found->second.dtype() != dtype) throw InputError(fmt::format("damaged: storage '{}' has two dtypes", key));
    return found->second;
  }
  const auto entry = archive_.find(fmt::format("{}data/{}", folder_, key));
  if (entry == archive_.end()) throw InputError(fmt::format("damaged: the archive lacks its storage '{}'", key));
  const FileBytes bytes = extract(entry->second);
  return storages_[key] = tensor_at(bytes, dtype, {static_cast<Index>(bytes.view.size() / size_bytes(dtype))});
}

}  // namespace attnparity

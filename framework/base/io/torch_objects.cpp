#include "framework/base/io/torch_objects.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "framework/base/core/error.hpp"
#include "framework/base/io/numpy_objects.hpp"
#include "framework/base/io/pickled_values.hpp"

namespace attnparity::inline base {
namespace {

using Kind = Pickled::Kind;

/// How many elements a view may have beyond its storage's, by overlapping itself as Tensor.unfold does.
constexpr Index max_repeated_elems = Index{1} << 26;
constexpr int max_wrappers = 8;  // PyTorch nests three at most: a Parameter, with attributes, on an XLA device.

/// By the name of a storage class, or of a torch.dtype.
std::optional<DType> dtype_of(std::string_view name) {
  static const std::map<std::string_view, DType> storages{
      {"BoolStorage", DType::boolean}, {"ByteStorage", DType::u8},       {"CharStorage", DType::i8},
      {"ShortStorage", DType::i16},    {"IntStorage", DType::i32},       {"LongStorage", DType::i64},
      {"HalfStorage", DType::fp16},    {"BFloat16Storage", DType::bf16}, {"FloatStorage", DType::fp32},
      {"DoubleStorage", DType::fp64}};
  const auto found = storages.find(name);
  return found == storages.end() ? dtype_named(name) : found->second;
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

/// Of (indices..., values, torch.Size, ...).
std::optional<Dims> sparse_shape(const Pickled& parts) {
  for (const Pickled* part : parts.items) {
    if (part->kind == Kind::call && global_name(*part->callee) == "torch.Size") {
      return sizes_at(*part->arguments, 0, "shape");
    }
  }
  return std::nullopt;
}

/// What one of torch._utils' other functions rebuilds: a tensor whose values are not those of one storage.
Unreadable special_tensor(std::string_view function, const Pickled& arguments) {
  if (function == "_rebuild_sparse_tensor") {
    return {.what = "a sparse tensor", .shape = sparse_shape(item_at(arguments, 1, Kind::sequence, "sparse tensor"))};
  }
  if (function == "_rebuild_qtensor") return {.what = "a quantised tensor", .shape = sizes_at(arguments, 2, "shape")};
  if (function == "_rebuild_meta_tensor_no_storage") {
    return {.what = "a tensor on the meta device, which has no values", .shape = sizes_at(arguments, 1, "shape")};
  }
  if (function == "_rebuild_nested_tensor") return {.what = "a nested tensor"};
  if (function == "_rebuild_wrapper_subclass" && arguments.items.size() > 2) {
    // The shape of a jagged tensor has a symbol in it.
    const std::vector<const Pickled*>& sizes = arguments.items[2]->items;
    const bool known = sizes.size() <= max_stored_rank &&
                       std::ranges::count(sizes, Kind::integer, &Pickled::kind) == std::ssize(sizes);
    return Unreadable::of_class(global_name(*arguments.items[0]),
                                known ? std::optional(sizes_at(arguments, 2, "shape")) : std::nullopt);
  }
  return {.what = fmt::format("a tensor that only torch._utils.{} can rebuild", function)};
}

std::optional<Dims> shape_of(const StoredTensor& stored) {
  const auto* tensor = std::get_if<Tensor>(&stored);
  return tensor != nullptr ? tensor->shape() : std::get<Unreadable>(stored).shape;
}

}  // namespace

bool is_torch_dtype(const Pickled& value) {
  const auto begins_name = [&](std::string_view family) { return value.text.starts_with(family); };
  const std::initializer_list<std::string_view> families{"bool",    "int",  "uint",  "float", "bfloat",
                                                         "complex", "qint", "quint", "bits"};
  return value.kind == Kind::global && value.items[0]->text == "torch" && std::ranges::any_of(families, begins_name);
}

TensorRebuilder::TensorRebuilder(const ZipArchive& archive, std::string folder)
    : archive_(archive), folder_(std::move(folder)), bytes_left_to_copy_(1 << 20) {
  // Each byte of a real file is copied twice at most: into an array, then to a dtype up to 8 times as wide.
  for (const auto& [name, entry] : archive) bytes_left_to_copy_ += 9.0 * static_cast<double>(entry.size_bytes);
}

const std::optional<StoredTensor>& TensorRebuilder::rebuild(const Pickled& call, int depth) {
  if (const auto found = results_.find(&call); found != results_.end()) return found->second;
  std::optional<StoredTensor> result = rebuild_numpy(call);
  if (!result) {
    result = result_of(global_name(*call.callee), *call.arguments, depth);
  } else if (const auto* array = std::get_if<Tensor>(&*result)) {
    count_copy(array->shape(), array->dtype());
  }
  return results_[&call] = std::move(result);
}

std::optional<StoredTensor> TensorRebuilder::result_of(const std::string& function, const Pickled& arguments,
                                                       int depth) {
  if (depth > max_wrappers) throw InputError("damaged: the pickle wraps it without end");
  if (function.starts_with("torch._tensor._rebuild_from_type")) return with_type(arguments, depth);
  if (!function.starts_with("torch._utils._rebuild_")) return std::nullopt;
  const std::string name = function.substr(function.rfind('.') + 1);
  if (name == "_rebuild_tensor" || name == "_rebuild_tensor_v2") return view_of_storage(arguments, /*own_dtype=*/false);
  if (name == "_rebuild_tensor_v3") return view_of_storage(arguments, /*own_dtype=*/true);
  if (name == "_rebuild_parameter" || name == "_rebuild_parameter_with_state") return wrapped(arguments, depth);
  if (name.starts_with("_rebuild_device_tensor_from_") || name == "_rebuild_xla_tensor") {
    return on_device(arguments, depth);
  }
  return special_tensor(name, arguments);
}

/// From (tensor, ...).
StoredTensor TensorRebuilder::wrapped(const Pickled& arguments, int depth) {
  const Pickled& data = item_at(arguments, 0, Kind::call, "tensor");
  return rebuild(data, depth + 1).value_or(Unreadable::of_class(global_name(*data.callee)));
}

/// From (function, class, its arguments, attributes). A subclass may mean anything by its storage: that of a
/// CausalBias is never filled.
StoredTensor TensorRebuilder::with_type(const Pickled& arguments, int depth) {
  const Pickled& inner_arguments = item_at(arguments, 2, Kind::sequence, "arguments");
  const std::string type = global_name(*arguments.items[1]);
  std::optional<StoredTensor> tensor = result_of(global_name(*arguments.items[0]), inner_arguments, depth + 1);
  if (tensor && (type == "torch.Tensor" || type == "torch.nn.parameter.Parameter")) return std::move(*tensor);
  return Unreadable::of_class(type, tensor ? shape_of(*tensor) : std::nullopt);
}

/// From (a tensor or an array on the host, dtype, device, requires_grad). NumPy has no bf16, so the array may be wider.
StoredTensor TensorRebuilder::on_device(const Pickled& arguments, int depth) {
  StoredTensor data = wrapped(arguments, depth);
  const std::string_view type = item_at(arguments, 1, Kind::global, "dtype").text;
  const std::optional<DType> dtype = dtype_of(type);
  if (!dtype) return Unreadable::of_dtype(type, shape_of(data));
  const auto* tensor = std::get_if<Tensor>(&data);
  if (tensor == nullptr || tensor->dtype() == *dtype) return data;
  count_copy(tensor->shape(), *dtype);
  return tensor->to(*dtype);
}

/// From (storage, offset, shape, strides, requires_grad, hooks[, dtype][, flags]), where the storage is the persistent
/// id ("storage", class, key, device, size). The bytes are the same whatever the device.
StoredTensor TensorRebuilder::view_of_storage(const Pickled& arguments, bool own_dtype) {
  const Pickled& id = item_at(item_at(arguments, 0, Kind::persistent, "storage"), 0, Kind::sequence, "storage");
  const std::string_view type = item_at(own_dtype ? arguments : id, own_dtype ? 6 : 1, Kind::global, "dtype").text;
  const std::optional<DType> dtype = dtype_of(type);
  const Dims shape = sizes_at(arguments, 2, "shape");
  if (!dtype) return Unreadable::of_dtype(type, shape);
  if (const std::size_t flags = own_dtype ? 7 : 6;
      flags < arguments.items.size() && !arguments.items[flags]->pairs.empty()) {
    return Unreadable{.what = "a lazily negated view: save its clone()", .shape = shape};
  }
  return strided_view(storage(item_at(id, 2, Kind::text, "storage").text.substr(0, 100), *dtype),
                      item_at(arguments, 1, Kind::integer, "offset").integer, shape, sizes_at(arguments, 3, "strides"));
}

/// A pickle can name the same bytes in any number of arrays.
void TensorRebuilder::count_copy(const Dims& shape, DType dtype) {
  bytes_left_to_copy_ -= static_cast<double>(element_count(shape)) * static_cast<double>(size_bytes(dtype));
  if (bytes_left_to_copy_ < 0) throw InputError("damaged: the pickle's arrays repeat its bytes too often");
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

}  // namespace attnparity::inline base

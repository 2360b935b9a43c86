#include "framework/base/io/numpy_objects.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <numeric>

#include "framework/base/io/npy.hpp"
#include "framework/base/io/pickled_values.hpp"

namespace attnparity::inline base {
namespace {

using Kind = Pickled::Kind;

/// Protocol 2 has no bytes: it writes them as a call that encodes text, each letter of which is one byte.
std::string decoded(const Pickled& call) {
  if (call.arguments->items.empty()) return "";  // bytes()
  const std::string_view utf8 = item_at(*call.arguments, 0, Kind::text, "bytes").text;
  std::string bytes;
  bytes.reserve(utf8.size());
  for (std::size_t i = 0; i < utf8.size(); ++i) {
    const bool two_bytes = (utf8[i] & 0x80) != 0 && i + 1 < utf8.size();
    bytes += two_bytes ? static_cast<char>(((utf8[i] & 3) << 6) | (utf8[i + 1] & 0x3F)) : utf8[i];
    if (two_bytes) ++i;
  }
  return bytes;
}

FileBytes bytes_at(const Pickled& parent, std::size_t index) {
  const bool is_plain = index < parent.items.size() && parent.items[index]->kind == Kind::bytes;
  const auto copy = std::make_shared<std::string>(is_plain ? std::string(parent.items[index]->text)
                                                           : decoded(item_at(parent, index, Kind::call, "bytes")));
  return {copy, *copy};
}

/// As a .npy header spells it. From numpy.dtype(code or class, ...), whose state is (version, byte order, ...).
std::string descr_at(const Pickled& parent, std::size_t index) {
  const Pickled& dtype = item_at(parent, index, Kind::call, "dtype");
  if (global_name(*dtype.callee) != "numpy.dtype") return global_name(*dtype.callee);
  if (dtype.arguments->items.empty() || dtype.state == nullptr) lacks_valid("dtype");
  const Pickled& code = *dtype.arguments->items[0];
  const std::string_view order = item_at(*dtype.state, 1, Kind::text, "dtype").text;
  const std::string class_name = global_name(code);
  if (class_name == "ml_dtypes.bfloat16") return fmt::format("{:.1}V2", order);
  // Here bf16 has a name, so two bytes of no type are only that.
  if (code.text == "V2") return "void16";
  return class_name.empty() ? fmt::format("{:.1}{:.16}", order, code.text) : class_name;
}

/// The elements are item `bytes_index` of `parent`, which for other dtypes than ours may be anything.
StoredTensor array_of(const NpyHeader& header, const Pickled& parent, std::size_t bytes_index) {
  return numpy_array(header, numpy_dtype(header.descr) ? bytes_at(parent, bytes_index) : FileBytes{});
}

/// From (version, shape, dtype, whether in Fortran order, elements).
StoredTensor from_state(const std::string& class_name, const Pickled* state) {
  if (state == nullptr) lacks_valid("array");
  const Dims shape = sizes_at(*state, 1, "shape");
  if (class_name != "numpy.ndarray" && class_name != "numpy.memmap") return Unreadable::of_class(class_name, shape);
  return array_of({descr_at(*state, 2), item_at(*state, 3, Kind::boolean, "order").integer != 0, shape}, *state, 4);
}

/// From (elements, dtype, shape, order[, axes]). In the order "K", the array is that permutation of a row-major one.
StoredTensor from_buffer(const Pickled& arguments) {
  const std::string_view order = item_at(arguments, 3, Kind::text, "order").text;
  const Dims shape = sizes_at(arguments, 2, "shape");
  StoredTensor array = array_of({descr_at(arguments, 1), order == "F", shape}, arguments, 0);
  if (order != "K") return array;
  const Dims axes = sizes_at(arguments, 4, "order");
  Dims all_axes(shape.size());
  std::iota(all_axes.begin(), all_axes.end(), 0);
  if (!std::ranges::is_permutation(axes, all_axes)) lacks_valid("order");
  if (const auto* tensor = std::get_if<Tensor>(&array)) return tensor->permuted({axes.begin(), axes.end()});
  Dims permuted;
  for (const Index axis : axes) permuted.push_back(shape[axis]);
  std::get<Unreadable>(array).shape = permuted;
  return array;
}

}  // namespace

std::optional<StoredTensor> rebuild_numpy(const Pickled& call) {
  const std::string name = global_name(*call.callee);
  const Pickled& arguments = *call.arguments;
  // NumPy 2 renamed numpy.core, so only the ends of these names are compared.
  const auto is = [&](std::string_view end) { return name.starts_with("numpy.") && name.ends_with(end); };
  if (is("core.multiarray.scalar")) return array_of({descr_at(arguments, 0), false, {}}, arguments, 1);
  if (is("core.numeric._frombuffer")) return from_buffer(arguments);
  if ((is("core.multiarray._reconstruct") || is("ma.core._mareconstruct")) && !arguments.items.empty()) {
    return from_state(global_name(*arguments.items[0]), call.state);
  }
  return std::nullopt;
}

}  // namespace attnparity::inline base

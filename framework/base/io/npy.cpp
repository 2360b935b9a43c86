#include "framework/base/io/npy.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <vector>

#include "framework/base/core/error.hpp"
#include "framework/base/core/words.hpp"
#include "framework/base/io/byte_reader.hpp"

namespace attnparity::inline base {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::size_t max_npy_header_bytes = std::size_t{1} << 18;  // NumPy itself stops at 10,000 unless told.

struct NpyCode {
  DType dtype;
  std::string_view text;
};

// NumPy has no bf16. It writes that of ml_dtypes, and so of JAX, as two bytes of no type.
// Its e5m2 alone is a float of one byte. Only a pickle names its e4m3.
constexpr std::array<NpyCode, 13> npy_codes{{{DType::boolean, "b1"},
                                             {DType::u8, "u1"},
                                             {DType::i8, "i1"},
                                             {DType::i16, "i2"},
                                             {DType::i32, "i4"},
                                             {DType::i64, "i8"},
                                             {DType::e4m3, "ml_dtypes.float8_e4m3fn"},
                                             {DType::e5m2, "ml_dtypes.float8_e5m2"},
                                             {DType::e5m2, "f1"},
                                             {DType::fp16, "f2"},
                                             {DType::bf16, "V2"},
                                             {DType::fp32, "f4"},
                                             {DType::fp64, "f8"}}};

std::string_view take_header_text(ByteReader& file) {
  if (file.take(magic.size()) != magic) throw InputError("this is not a .npy file");
  const std::size_t major = file.number(1);
  const std::size_t minor = file.number(1);
  if (major < 1 || major > 3 || minor != 0) {
    throw InputError(fmt::format("the .npy version must be 1.0, 2.0 or 3.0, got {}.{}", major, minor));
  }
  const std::size_t length = file.number(major == 1 ? 2 : 4);
  if (length > max_npy_header_bytes) {
    throw InputError(fmt::format("a header may have at most {} bytes, got {}", max_npy_header_bytes, length));
  }
  return file.take(length);
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view space = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(space), text.size()));
  return text.substr(0, text.find_last_not_of(space) + 1);
}

/// What lies between `open` and `close`, if those are the two ends of `text`.
std::optional<std::string_view> inside(std::string_view text, char open, char close) {
  if (text.size() < 2 || text.front() != open || text.back() != close) return std::nullopt;
  return text.substr(1, text.size() - 2);
}

std::string_view unquoted(std::string_view text) {
  return inside(text, '\'', '\'').value_or(inside(text, '"', '"').value_or(text));
}

/// Cuts Python source at each `separator` outside quotes and brackets. A trailing separator adds no item.
std::vector<std::string_view> split_items(std::string_view text, char separator) {
  std::vector<std::string_view> items;
  std::size_t begin = 0;
  int depth = 0;
  char quote = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (quote != 0) {
      if (letter == '\\') ++i;
      if (letter == quote) quote = 0;
    } else if (letter == '\'' || letter == '"') {
      quote = letter;
    } else if (letter == '(' || letter == '[') {
      ++depth;
    } else if (letter == ')' || letter == ']') {
      --depth;
    } else if (letter == separator && depth == 0) {
      items.push_back(trimmed(text.substr(begin, i - begin)));
      begin = i + 1;
    }
  }
  if (const std::string_view last = trimmed(text.substr(begin)); !last.empty()) items.push_back(last);
  return items;
}

[[noreturn]] void reject(std::string_view rule, std::string_view text) {
  std::string shown(text.substr(0, 80));
  std::ranges::replace_if(shown, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
  throw InputError(fmt::format("{}, got {}", rule, shown));
}

Dims parse_shape(std::string_view text) {
  constexpr std::string_view rule = "shape must be a short tuple of sizes";
  const auto tuple = inside(text, '(', ')');
  if (!tuple) reject(rule, text);
  Dims shape;
  for (const std::string_view item : split_items(*tuple, ',')) {
    const std::optional<Index> size = to_number<Index>(item);
    if (!size || shape.size() == max_stored_rank) reject(rule, text);
    shape.push_back(*size);
  }
  return shape;
}

NpyHeader parse_header(std::string_view text) {
  constexpr std::string_view rule = "the header must be a dictionary of descr, fortran_order and shape";
  std::map<std::string_view, std::string_view> fields;
  for (const std::string_view item : split_items(inside(text, '{', '}').value_or(""), ',')) {
    const auto sides = split_items(item, ':');
    if (sides.size() != 2 || !fields.emplace(unquoted(sides[0]), sides[1]).second) reject(rule, text);
  }
  const std::string_view descr = fields["descr"];
  const std::string_view order = fields["fortran_order"];
  const std::string_view shape = fields["shape"];
  if (fields.size() != 3 || descr.empty() || order.empty() || shape.empty()) reject(rule, text);
  if (order != "True" && order != "False") reject("fortran_order must be True or False", order);
  return {std::string(unquoted(descr)), order == "True", parse_shape(shape)};
}

Tensor byte_swapped(const Tensor& tensor) {
  Tensor copy = tensor.clone();
  const std::size_t item_bytes = size_bytes(copy.dtype());
  std::byte* const end = copy.bytes() + copy.numel() * item_bytes;
  for (std::byte* item = copy.bytes(); item != end; item += item_bytes) std::reverse(item, item + item_bytes);
  return copy;
}

Tensor transposed(const Tensor& tensor) {
  std::vector<int> axes(tensor.rank());
  std::iota(axes.rbegin(), axes.rend(), 0);
  return tensor.permuted(axes);
}

}  // namespace

bool looks_like_npy(std::string_view bytes) { return bytes.starts_with(magic); }

std::optional<DType> numpy_dtype(std::string_view descr) {
  if (descr.find_first_of("<>|=") == 0) descr.remove_prefix(1);
  const auto* code = std::ranges::find(npy_codes, descr, &NpyCode::text);
  return code == npy_codes.end() ? std::nullopt : std::optional(code->dtype);
}

StoredTensor numpy_array(const NpyHeader& header, const FileBytes& data) {
  const std::optional<DType> dtype = numpy_dtype(header.descr);
  if (header.descr == "<V1" || header.descr == "|V1") {
    return Unreadable{.what =
                          "bytes of no type, as NumPy saves e4m3, the fnuz types and int4 alike. Save fp8 with "
                          "safetensors or torch.save, which name it",
                      .shape = header.shape,
                      .has_foreign_dtype = true,
                      .is_fp8 = true};
  }
  if (!dtype) return Unreadable::of_dtype(header.descr, header.shape);

  const std::size_t needed_bytes = element_count(header.shape) * size_bytes(*dtype);
  if (needed_bytes != data.view.size()) {
    throw InputError(fmt::format("{}: {} {} takes {} bytes, and {} follow the header",
                                 needed_bytes > data.view.size() ? "truncated" : "longer than its header says",
                                 dtype_name(*dtype), format_dims(header.shape), needed_bytes, data.view.size()));
  }
  // Fortran order is the C order of the transpose.
  const Dims stored_shape = header.fortran_order ? Dims(header.shape.rbegin(), header.shape.rend()) : header.shape;
  Tensor tensor = tensor_at(data, *dtype, stored_shape);
  if (header.descr.starts_with('>')) tensor = byte_swapped(tensor);
  return header.fortran_order ? transposed(tensor) : tensor;
}

std::optional<std::string_view> npy_pickle(const FileBytes& bytes) {
  ByteReader file(bytes.view, "the header");
  if (parse_header(trimmed(take_header_text(file))).descr != "|O") return std::nullopt;
  return file.rest();
}

StoredTensor parse_npy(const FileBytes& bytes) {
  ByteReader file(bytes.view, "the header");
  const NpyHeader header = parse_header(trimmed(take_header_text(file)));
  if (header.descr == "|O") {
    return Unreadable{.what = "a pickled Python object, which is how NumPy saves None", .is_tensor = false};
  }
  return numpy_array(header, {bytes.owner, file.rest()});
}

}  // namespace attnparity::inline base

#include "framework/base/numeric/dtype.hpp"

#include <array>

#include "framework/base/core/error.hpp"
#include "framework/base/core/names.hpp"

namespace attnparity::inline base {
namespace {

struct Entry {
  std::string_view name;
  std::string_view torch_name;
  std::size_t size_bytes;
};

// In the order of DType.
constexpr std::array<Entry, 12> entries{{{"bool", "bool", 1},
                                         {"u8", "uint8", 1},
                                         {"i8", "int8", 1},
                                         {"i16", "int16", 2},
                                         {"i32", "int32", 4},
                                         {"i64", "int64", 8},
                                         {"e4m3", "float8_e4m3fn", 1},
                                         {"e5m2", "float8_e5m2", 1},
                                         {"fp16", "float16", 2},
                                         {"bf16", "bfloat16", 2},
                                         {"fp32", "float32", 4},
                                         {"fp64", "float64", 8}}};

}  // namespace

std::size_t size_bytes(DType dtype) { return entries[static_cast<std::size_t>(dtype)].size_bytes; }

std::string_view dtype_name(DType dtype) { return entries[static_cast<std::size_t>(dtype)].name; }

std::optional<DType> dtype_named(std::string_view name) {
  for (std::size_t i = 0; i < entries.size(); ++i) {
    if (name == entries[i].name || name == entries[i].torch_name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

DType parse_dtype(std::string_view name) {
  if (const auto dtype = dtype_named(name)) return *dtype;
  std::vector<std::string> known;
  known.reserve(entries.size());
  for (const Entry& entry : entries) known.emplace_back(entry.name);
  throw InputError(unknown_name_message("dtype", name, known));
}

}  // namespace attnparity::inline base

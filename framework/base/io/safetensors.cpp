#include "framework/base/io/safetensors.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>
#include <vector>

#include "framework/base/core/error.hpp"
#include "framework/base/core/file.hpp"
#include "framework/base/core/memory.hpp"
#include "framework/base/io/json.hpp"

namespace attnparity::inline base {
namespace {

using Json = nlohmann::json;

constexpr std::size_t length_bytes = 8;
constexpr std::size_t max_header_bytes = std::size_t{1} << 24;  // Room for 100,000 tensors. A capture may have more.
constexpr const char* metadata_key = "__metadata__";

struct Code {
  DType dtype;
  std::string_view text;
};

// Widest first: written in this order, every tensor is aligned.
constexpr std::array<Code, 12> codes{{{DType::fp64, "F64"},
                                      {DType::i64, "I64"},
                                      {DType::fp32, "F32"},
                                      {DType::i32, "I32"},
                                      {DType::bf16, "BF16"},
                                      {DType::fp16, "F16"},
                                      {DType::i16, "I16"},
                                      {DType::e4m3, "F8_E4M3"},
                                      {DType::e5m2, "F8_E5M2"},
                                      {DType::i8, "I8"},
                                      {DType::u8, "U8"},
                                      {DType::boolean, "BOOL"}}};

/// What the header says of one tensor. Offsets count from the header's end.
struct Entry {
  std::string name;
  std::string dtype_code;
  std::optional<DType> dtype;
  Dims shape;
  Index begin_bytes;
  Index end_bytes;
};

std::string_view header_text(std::string_view file) {
  if (file.size() < length_bytes) {
    throw InputError(fmt::format("truncated: {} bytes cannot hold a safetensors header", file.size()));
  }
  const std::size_t length = little_endian_number(file.substr(0, length_bytes));
  if (length > file.size() - length_bytes) {
    throw InputError(fmt::format("truncated, or not safetensors: its header claims {} bytes, and the file has {}",
                                 length, file.size()));
  }
  const std::string_view text = file.substr(length_bytes, length);
  if (length <= max_header_bytes) return text;
  if (!begins_with_our_format(text)) {
    throw InputError(fmt::format("a header may have at most {} bytes, got {}", max_header_bytes, length));
  }
  // Parsed, a small value takes far more than its text.
  require_memory("its header", 16.0 * static_cast<double>(length));
  return text;
}

const Json& field(const Json& entry, const char* key) {
  if (!entry.contains(key)) throw InputError(fmt::format("the header gives no {}", key));
  return entry[key];
}

Dims sizes_field(const Json& entry, const char* key) {
  const Json& list = field(entry, key);
  const auto is_size = [](const Json& item) {
    return item.is_number_unsigned() && std::in_range<Index>(item.get<std::uint64_t>());
  };
  if (!list.is_array() || list.size() > max_stored_rank || !std::all_of(list.begin(), list.end(), is_size)) {
    throw InputError(fmt::format("{} must be a short list of sizes, got {}", key, json_excerpt(list)));
  }
  return list.get<Dims>();
}

Entry parse_entry(const std::string& name, const Json& json) {
  const Json& dtype = field(json, "dtype");
  if (!dtype.is_string()) throw InputError(fmt::format("dtype must be a string, got {}", json_excerpt(dtype)));
  const Dims offsets = sizes_field(json, "data_offsets");
  if (offsets.size() != 2 || offsets[0] > offsets[1]) {
    throw InputError(fmt::format("data_offsets must be [begin, end], got {}", format_dims(offsets)));
  }
  Entry entry{name, dtype.get<std::string>(), std::nullopt, sizes_field(json, "shape"), offsets[0], offsets[1]};
  const auto* code = std::ranges::find(codes, entry.dtype_code, &Code::text);
  if (code == codes.end()) return entry;
  entry.dtype = code->dtype;
  const Index needed_bytes = element_count(entry.shape) * static_cast<Index>(size_bytes(code->dtype));
  if (needed_bytes != entry.end_bytes - entry.begin_bytes) {
    throw InputError(fmt::format("{} {} takes {} bytes, but data_offsets {} span {}", code->text,
                                 format_dims(entry.shape), needed_bytes, format_dims(offsets),
                                 entry.end_bytes - entry.begin_bytes));
  }
  return entry;
}

/// In the order of their data.
std::vector<Entry> parse_entries(const Json& header) {
  std::vector<Entry> entries;
  for (const auto& item : header.items()) {
    try {
      if (item.key() != metadata_key) entries.push_back(parse_entry(item.key(), item.value()));
    } catch (const InputError& error) {
      throw InputError(fmt::format("tensor '{}': {}", item.key(), error.what()));
    }
  }
  std::ranges::stable_sort(entries, {},
                           [](const Entry& entry) { return std::pair(entry.begin_bytes, entry.end_bytes); });
  return entries;
}

void require_exact_cover(const std::vector<Entry>& entries, Index data_bytes) {
  Index covered = 0;
  std::string_view previous;
  const auto require_no_gap_before = [&](Index offset) {
    if (offset > covered) throw InputError(fmt::format("data bytes {} to {} belong to no tensor", covered, offset));
  };
  for (const Entry& entry : entries) {
    if (entry.end_bytes > data_bytes) {
      throw InputError(fmt::format("truncated: tensor '{}' ends at data byte {}, and the file has {}", entry.name,
                                   entry.end_bytes, data_bytes));
    }
    if (entry.begin_bytes < covered)
      throw InputError(fmt::format("tensors '{}' and '{}' overlap", previous, entry.name));
    require_no_gap_before(entry.begin_bytes);
    covered = entry.end_bytes;
    previous = entry.name;
  }
  require_no_gap_before(data_bytes);
}

Metadata parse_metadata(const Json& header) {
  const auto found = header.find(metadata_key);
  if (found == header.end() || found->is_null()) return {};
  if (!found->is_object() || !std::all_of(found->begin(), found->end(), [](const Json& x) { return x.is_string(); })) {
    throw InputError(fmt::format("{} must map strings to strings, got {}", metadata_key, json_excerpt(*found)));
  }
  return found->get<Metadata>();
}

/// The header's length and text, padded with spaces so that the data after it is aligned.
std::string encode_header(const Json& header) {
  std::string text = header.dump(/*indent=*/-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
  text.resize(round_up(std::ssize(text), length_bytes), ' ');
  const std::uint64_t length = text.size();
  return std::string(reinterpret_cast<const char*>(&length), length_bytes) + text;
}

}  // namespace

bool looks_like_safetensors(std::string_view bytes) {
  // No header comes near 4 GiB, so the upper half of its length is zero.
  return bytes.size() > length_bytes && little_endian_number(bytes.substr(4, 4)) == 0 && bytes[length_bytes] == '{';
}

TensorFile parse_safetensors(const FileBytes& bytes) {
  const std::string_view text = header_text(bytes.view);
  // The shortest entry spends over 5 bytes on each value.
  const Json header = parse_guarded_json(text, {.max_values = std::max(JsonRules{}.max_values, text.size() / 5)});
  if (!header.is_object()) {
    throw InputError(fmt::format("the header must be a JSON object, got {}", json_excerpt(header)));
  }
  const FileBytes data = bytes.from(length_bytes + text.size());
  const std::vector<Entry> entries = parse_entries(header);
  require_exact_cover(entries, std::ssize(data.view));

  TensorFile file{{}, parse_metadata(header)};
  for (const Entry& entry : entries) {
    if (entry.dtype) {
      file.tensors.emplace(entry.name, tensor_at(data.from(entry.begin_bytes), *entry.dtype, entry.shape));
    } else {
      file.tensors.emplace(entry.name, Unreadable::of_dtype(entry.dtype_code, entry.shape));
    }
  }
  return file;
}

void write_safetensors(const std::filesystem::path& path, const std::map<std::string, Tensor>& tensors,
                       const Metadata& metadata) {
  if (tensors.contains(metadata_key)) {
    throw InputError(fmt::format("cannot write {}: no tensor may be named {}", path.string(), metadata_key));
  }
  Json header = Json::object();
  if (!metadata.empty()) header[metadata_key] = metadata;
  std::string content;
  for (const Code& code : codes) {
    for (const auto& [name, tensor] : tensors) {
      if (tensor.dtype() != code.dtype) continue;
      const std::size_t begin = content.size();
      content.append(tensor.contiguous().data<char>(), tensor.numel() * size_bytes(code.dtype));
      header[name] = {{"dtype", code.text}, {"shape", tensor.shape()}, {"data_offsets", {begin, content.size()}}};
    }
  }
  write_file_atomically(path, content.insert(0, encode_header(header)));
}

}  // namespace attnparity::inline base

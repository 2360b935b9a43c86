// A libFuzzer target: any bytes are read as a dump, up to the point where it would be judged.

#include <cstdint>
#include <string>
#include <utility>

#include "framework/base/core/error.hpp"
#include "framework/base/io/torch_file.hpp"
#include "framework/call/dump/unread.hpp"

namespace attnparity {
namespace {

constexpr Index small_elems = 1 << 16;

/// A pickle whose length changes breaks the archive around it, so a bare one gets an archive of its own.
TensorFile parse_bare_pickle(const FileBytes& pickle) {
  static const std::string storage(96, '\x3c');
  ZipArchive archive;
  const auto add = [&](const std::string& name, const FileBytes& bytes) {
    archive[name] = {.name = name, .data = bytes, .deflated = false, .size_bytes = bytes.view.size(), .checksum = 0};
  };
  add("a/data.pkl", pickle);
  for (int key = 0; key < 10; ++key) add("a/data/" + std::to_string(key), {nullptr, storage});
  return parse_torch_archive(archive, "q");
}

/// Touches every element, so that a view outside its file shows. Returns whether all are small enough for that.
bool read_all(const TensorFile& file) {
  for (const auto& [name, stored] : file.tensors) {
    const auto* tensor = std::get_if<Tensor>(&stored);
    if (tensor == nullptr) continue;
    if (tensor->numel() > small_elems) return false;
    tensor->values();
  }
  return true;
}

void read_as_dump(const FileBytes& bytes) {
  TensorFile file = bytes.view.starts_with("\x80\x02") ? parse_bare_pickle(bytes) : parse_tensor_file(bytes, "q");
  if (!read_all(file)) return;
  Dump dump{.name = "dump", .tensors = std::move(file.tensors), .settings = std::move(file.strings)};
  dump.settings.merge(file.metadata);
  dump.is_format_2 = dump.settings.contains("format");
  adopt_names(dump, {});
  const std::vector<Layer> layers = find_layers(dump);
  const UnreadFinder finder(dump, layers);
  for (const Layer& layer : layers) {
    LayerReader::Used used;
    const LayerReader reader(dump, layer, used);
    if (missing_tensors(dump, layer).empty()) finder.in_layer(reader, read_call(reader, {}), {});
  }
}

}  // namespace
}  // namespace attnparity

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    attnparity::read_as_dump({nullptr, {reinterpret_cast<const char*>(data), size}});
  } catch (const attnparity::InputError&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer.
  }
  return 0;
}

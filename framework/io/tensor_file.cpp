#include "framework/io/tensor_file.hpp"

#include <fmt/format.h>

#include "framework/core/error.hpp"
#include "framework/io/mapped_file.hpp"
#include "framework/io/npy.hpp"
#include "framework/io/safetensors.hpp"

namespace attnparity {
namespace {

TensorFile parse_by_content(const FileBytes& bytes, const std::filesystem::path& path) {
  if (bytes.view.empty()) throw InputError("the file is empty");
  if (looks_like_npy(bytes.view)) return {{{path.stem().string(), parse_npy(bytes)}}, {}};
  if (looks_like_safetensors(bytes.view)) return parse_safetensors(bytes);
  if (bytes.view.starts_with("PK\x03\x04")) {
    throw InputError("this is a zip archive, as torch.save and numpy.savez write; save it as safetensors or .npy");
  }
  // Its own reader knows best what is wrong with a file that was meant to be of one format.
  if (path.extension() == ".safetensors") return parse_safetensors(bytes);
  throw InputError("this is neither a safetensors nor a .npy file");
}

}  // namespace

TensorFile read_tensor_file(const std::filesystem::path& path) {
  const FileBytes bytes = map_file(path);
  try {
    return parse_by_content(bytes, path);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", path.string(), error.what()));
  }
}

}  // namespace attnparity

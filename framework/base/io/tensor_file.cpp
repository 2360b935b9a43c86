#include "framework/base/io/tensor_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <system_error>

#include "framework/base/core/error.hpp"
#include "framework/base/core/memory.hpp"
#include "framework/base/io/npy.hpp"
#include "framework/base/io/safetensors.hpp"
#include "framework/base/io/torch_file.hpp"
#include "framework/base/io/zip.hpp"

namespace attnparity::inline base {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view npy_extension = ".npy";

bool has_tensor_extension(const fs::path& path) {
  constexpr std::array<std::string_view, 5> extensions{".safetensors", ".pt", ".pth", ".npz", npy_extension};
  return std::ranges::count(extensions, path.extension().string()) > 0;
}

void add_values(TensorFile part, TensorFile& whole) {
  whole.tensors.merge(part.tensors);
  whole.strings.merge(part.strings);
  whole.nones.insert(whole.nones.end(), part.nones.begin(), part.nones.end());
}

/// A dictionary or another object is read as in a torch.save file. None stays Unreadable.
void add_npy(const std::string& name, const FileBytes& bytes, TensorFile& file) {
  if (const auto pickle = npy_pickle(bytes)) {
    try {
      TensorFile objects = parse_object_array(*pickle, name);
      const bool is_none = objects.tensors.empty() && objects.strings.empty();
      add_values(std::move(objects), file);
      if (!is_none) return;
    } catch (const InputError& error) {
      file.tensors.emplace(name, Unreadable{.what = fmt::format("a pickled Python object ({})", error.what())});
    }
  }
  file.tensors.emplace(name, parse_npy(bytes));
}

/// In a format that we read, or in one that programs keep numbers in.
bool is_named_as_data(const fs::path& path) {
  constexpr std::array<std::string_view, 5> extensions{".bin", ".raw", ".dat", ".pkl", ".h5"};
  return has_tensor_extension(path) || std::ranges::count(extensions, path.extension().string()) > 0;
}

bool holds_data_files(const fs::path& folder) {
  std::error_code ignored;
  return std::ranges::any_of(fs::directory_iterator(folder, ignored), is_named_as_data);
}

TensorFile parse_npz(const ZipArchive& archive) {
  // NumPy does not align its entries, so most are copied.
  double total_bytes = 0;
  for (const auto& [name, entry] : archive) total_bytes += entry.size_bytes;
  require_memory("loading it", total_bytes);
  TensorFile file;
  for (const auto& [name, entry] : archive) {
    if (!name.ends_with(npy_extension)) {
      throw InputError(fmt::format("this zip archive is not from torch.save or numpy.savez: it holds '{:.200}'", name));
    }
    const FileBytes bytes = extract(entry);
    try {
      add_npy(name.substr(0, name.size() - npy_extension.size()), bytes, file);
    } catch (const InputError& error) {
      throw InputError(fmt::format("entry '{:.200}': {}", name, error.what()));
    }
  }
  return file;
}

/// A pickle of protocol 2 to 5 begins with the opcode PROTO.
bool looks_like_pickle(std::string_view bytes) {
  return bytes.size() > 1 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5;
}

TensorFile read_file(const fs::path& path) {
  const FileBytes bytes = map_file(path);
  try {
    return parse_tensor_file(bytes, path);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", path.string(), error.what()));
  }
}

TensorFile read_folder(const fs::path& path) {
  TensorFile folder;
  bool has_npy = false;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) {
    const std::string name = entry.path().filename();
    if (name.starts_with('.')) continue;  // macOS leaves a hidden "._q.npy" beside "q.npy".
    if (entry.path().extension() == npy_extension) {
      add_values(read_file(entry.path()), folder);
      has_npy = true;
    } else if (std::error_code ignored; is_named_as_data(name) && entry.is_regular_file(ignored)) {
      folder.tensors.emplace(name, Unreadable{.what = "a file in the folder that is not .npy"});
    } else if (entry.path().extension() == ".json" && entry.is_regular_file(ignored)) {
      const FileBytes text = map_file(entry.path());
      // A report of ours may be saved here, and describes no call.
      if (text.view.find("\"attnparity.") == std::string_view::npos) folder.strings.emplace(name, text.view);
    } else if (holds_data_files(entry.path())) {
      folder.tensors.emplace(name, Unreadable{.what = "a folder within the folder"});
    }
  }
  if (!error && has_npy) return folder;
  throw InputError(fmt::format("cannot read {}: {}", path.string(),
                               error ? error.message() : "it is a folder with no .npy file; name the files in it"));
}

}  // namespace

Unreadable Unreadable::of_dtype(std::string_view dtype, std::optional<Dims> shape) {
  return {.what = fmt::format("a tensor of the dtype '{:.100}'", dtype),
          .shape = std::move(shape),
          .has_foreign_dtype = true,
          .is_fp8 = dtype.starts_with("F8_") || dtype.find("float8") != std::string_view::npos};
}

Unreadable Unreadable::of_class(std::string_view name, std::optional<Dims> shape) {
  return {.what = fmt::format("a tensor of the class {}", name), .shape = std::move(shape)};
}

TensorFile parse_tensor_file(const FileBytes& bytes, const fs::path& path) {
  if (bytes.view.empty()) throw InputError("the file is empty");
  if (TensorFile file; looks_like_npy(bytes.view)) {
    add_npy(path.stem().string(), bytes, file);
    return file;
  }
  if (looks_like_safetensors(bytes.view)) return parse_safetensors(bytes);
  if (looks_like_zip(bytes.view)) {
    const ZipArchive archive = read_zip_directory(bytes);
    return is_torch_archive(archive) ? parse_torch_archive(archive, path.stem().string()) : parse_npz(archive);
  }
  if (bytes.view.starts_with("version https://git-lfs")) {
    throw InputError("this is a Git LFS pointer: fetch the file itself with git lfs pull");
  }
  // Its own reader knows best what is wrong with a file that was meant to be of one format.
  if (path.extension() == ".safetensors") return parse_safetensors(bytes);
  if (looks_like_pickle(bytes.view)) {
    throw InputError(
        "this is a bare pickle, or torch.save's legacy format: load it, and save it again with torch.save's defaults");
  }
  throw InputError("this is neither safetensors, nor from torch.save, nor a .npy or .npz file");
}

bool holds_tensors(const fs::path& path) {
  std::error_code ignored;
  if (has_tensor_extension(path) || fs::is_directory(path, ignored)) return true;
  if (!fs::is_regular_file(path, ignored)) return false;
  const FileBytes bytes = map_file(path);
  return looks_like_npy(bytes.view) || looks_like_safetensors(bytes.view) || looks_like_zip(bytes.view) ||
         looks_like_pickle(bytes.view);
}

TensorFile read_tensor_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored) ? read_folder(path) : read_file(path);
}

}  // namespace attnparity::inline base

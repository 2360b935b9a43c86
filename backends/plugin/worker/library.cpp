#include "backends/plugin/worker/library.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cctype>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string_view>

namespace attnparity::worker {
namespace {

// The fields that every plugin of this ABI version has. Later fields must not raise these.
constexpr std::size_t least_plugin_size = offsetof(ap_plugin, backends) + sizeof(ap_plugin::backends);
constexpr std::size_t least_backend_size = offsetof(ap_backend, forward) + sizeof(ap_backend::forward);

void require(bool holds, const std::string& otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

/// Reads no further than the plugin's own struct goes.
template <class Struct>
Struct read_sized(const Struct* source, std::size_t least_size, const std::string& what) {
  require(source->struct_size >= least_size, "the struct_size of " + what + " must be at least " +
                                                 std::to_string(least_size) + ", got " +
                                                 std::to_string(source->struct_size));
  Struct copy{};
  std::memcpy(&copy, source, std::min<std::size_t>(source->struct_size, sizeof copy));
  return copy;
}

bool is_name(const char* text) {
  const std::string_view name = text == nullptr ? "" : text;
  const auto allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.'; };
  return !name.empty() && name.size() < 64 && std::ranges::all_of(name, allowed);
}

ap_plugin open_plugin(const std::string& path) {
  void* library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw std::runtime_error(::dlerror());
  const auto entry = reinterpret_cast<decltype(&attnparity_plugin)>(::dlsym(library, "attnparity_plugin"));
  require(entry != nullptr, "it does not export attnparity_plugin, the entry point of <attnparity/plugin.h>");
  const ap_plugin* plugin = entry();
  require(plugin != nullptr, "attnparity_plugin returned NULL");
  require(plugin->abi_version == AP_ABI_VERSION,
          "abi_version must be " + std::to_string(AP_ABI_VERSION) + ", got " + std::to_string(plugin->abi_version));
  return read_sized(plugin, least_plugin_size, "its ap_plugin");
}

ap_backend read_backend(const ap_backend* source, const std::string& what) {
  require(source != nullptr, what + " is NULL");
  const ap_backend backend = read_sized(source, least_backend_size, what);
  const std::string name_rule = " must be 1 to 63 letters, digits, '-', '_' and '.'";
  require(is_name(backend.name), "the name of " + what + name_rule);
  require(backend.modelled_architecture == nullptr || is_name(backend.modelled_architecture),
          "the modelled_architecture of " + what + name_rule);
  require(backend.device == AP_HOST || backend.device == AP_CUDA,
          "the device of " + what + " must be AP_HOST or AP_CUDA, got " + std::to_string(backend.device));
  require(backend.forward != nullptr, what + " has no forward function");
  return backend;
}

}  // namespace

std::vector<ap_backend> load_backends(const std::string& path) {
  const ap_plugin plugin = open_plugin(path);
  require(plugin.backend_count > 0 && plugin.backends != nullptr, "it lists no backend");
  std::vector<ap_backend> backends;
  for (std::uint32_t index = 0; index < plugin.backend_count; ++index) {
    const ap_backend backend = read_backend(plugin.backends[index], "backends[" + std::to_string(index) + "]");
    const auto same = [&](const ap_backend& other) {
      return other.device == backend.device && std::strcmp(other.name, backend.name) == 0;
    };
    require(std::ranges::none_of(backends, same), "it lists '" + std::string(backend.name) + "' twice for one device");
    backends.push_back(backend);
  }
  return backends;
}

}  // namespace attnparity::worker

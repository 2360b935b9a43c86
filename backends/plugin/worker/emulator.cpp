#include "backends/plugin/worker/emulator.hpp"

#include <dlfcn.h>

#include <fstream>
#include <stdexcept>
#include <string_view>

namespace attnparity::worker {
namespace {

/// Not global, so that nothing that the stand-in links can take the place of a plugin's own.
void* load(const std::filesystem::path& library) {
  void* handle = ::dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) throw std::runtime_error(std::string("cannot load the stand-in for CUDA: ") + ::dlerror());
  return handle;
}

}  // namespace

Emulator::Emulator(const std::filesystem::path& stand_in, void (*listener)(cudart::Event event, const char* text))
    : control_(static_cast<const cudart::Control*>(::dlsym(load(stand_in), cudart::control_symbol))) {
  if (control_ == nullptr) throw std::runtime_error(stand_in.string() + " is not the stand-in for CUDA's runtime");
  for (const std::string_view name : {"cudart12", "cudart13", "cuda1"}) {  // See backends/cudart/CMakeLists.txt.
    load(stand_in.parent_path() / ("libattnparity_as_" + std::string(name) + ".so"));
  }
  control_->listen(listener);
}

void Emulator::require_runnable(const std::filesystem::path& plugin) const {
  if (control_->survey()) return;
  // One without device code of its own may load another library later.
  std::ifstream file(plugin, std::ios::binary);
  for (std::string text; std::getline(file, text, '\0');) {
    if (text != ".nvFatBinSegment") continue;
    throw std::runtime_error("it has CUDA's static runtime, which host:sm80 cannot replace: give nvcc -cudart shared");
  }
}

void Emulator::begin_call(protocol::Request& request, std::byte* memory) const {
  control_->begin(request.call.threads);
  const auto tensors = protocol::tensors_of(request);
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    const auto& [name, tensor] = tensors[index];
    if (tensor->rank == 0) continue;
    const auto& [first_bytes, reach, is_read_only] = request.places[index];
    void* start = control_->lend(name, memory + reach.offset_bytes, reach.size_bytes, !is_read_only);
    tensor->data = static_cast<std::byte*>(start) + (first_bytes - reach.offset_bytes);
  }
  request.call.stream = reinterpret_cast<void*>(1);  // NOLINT(performance-no-int-to-ptr): cudaStreamLegacy.
}

std::string Emulator::explained(const std::string& load_error) {
  const auto has = [&](const char* text) { return load_error.find(text) != std::string::npos; };
  if (has("undefined symbol: cuda") || has("undefined symbol: __cuda")) {
    return load_error + ". host:sm80 lacks that function of CUDA's runtime: build the plugin without it";
  }
  if (has("undefined symbol: cu") || load_error.starts_with("libcu") || load_error.starts_with("libnv")) {
    return load_error +
           ". host:sm80 has only CUDA's runtime, of release 12 or 13, and not the driver's interface, cuBLAS or cuDNN";
  }
  return load_error;
}

}  // namespace attnparity::worker

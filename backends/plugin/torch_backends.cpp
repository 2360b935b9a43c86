#include <algorithm>
#include <utility>

#include "backends/plugin/installation.hpp"
#include "backends/plugin/plugin_backends.hpp"
#include "framework/base/core/error.hpp"
#include "framework/base/core/names.hpp"

namespace attnparity {
namespace {

/// Stands in for a backend that cannot be loaded, so that its cases are counted as unsupported, with the reason.
class MissingBackend final : public Backend {
 public:
  MissingBackend(std::string_view name, std::string reason) : name_(name), reason_(std::move(reason)) {}
  std::string name() const override { return name_; }
  std::string device() const override { return "none"; }
  Profile profile() const override { return {}; }
  std::optional<std::string> obstacle(const Problem&) override { return reason_; }
  Outputs run(const Problem&) override { throw Unsupported(reason_); }

 private:
  std::string name_;
  std::string reason_;
};

void require_torch_name(std::string_view name) {
  std::vector<std::string> known;
  for (const TorchBackendInfo& info : torch_backends()) known.push_back(info.name);
  if (std::ranges::count(known, name) == 0) throw InputError(unknown_name_message("LibTorch backend", name, known));
}

}  // namespace

std::vector<TorchBackendInfo> torch_backends() {
  return {
      {"torch-math", "LibTorch's SDPA, forced to its math kernel"},
      {"torch-flash", "LibTorch's SDPA, forced to its flash kernel"},
      {"torch-efficient", "LibTorch's SDPA, forced to its memory-efficient kernel (CUDA only)"},
      {"torch-cudnn", "LibTorch's SDPA, forced to cuDNN (CUDA only)"},
  };
}

std::unique_ptr<Backend> make_torch_backend(std::string_view name, const PluginOptions& options) {
  require_torch_name(name);
  try {
    for (auto& backend : load_plugin(find_torch_plugin(), options)) {
      if (backend->name() == name) return std::move(backend);
    }
    return std::make_unique<MissingBackend>(name, "needs a GPU and a LibTorch that is built with CUDA");
  } catch (const InputError& error) {
    return std::make_unique<MissingBackend>(name, error.what());
  }
}

}  // namespace attnparity

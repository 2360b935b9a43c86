#include "backends/plugin/plugin_backends.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "backends/plugin/capabilities.hpp"
#include "backends/plugin/plugin_host.hpp"
#include "backends/plugin/unwritten.hpp"
#include "backends/unwritten_fill.hpp"
#include "framework/base/core/error.hpp"

namespace attnparity {
namespace {

Profile declared_profile(const PluginHost& host, const protocol::BackendRecord& record) {
  const std::string profile = record.profile.str();
  try {
    return profile.find(".json") != std::string::npos ? load_profile(host.library().parent_path() / profile)
                                                      : named_profile(profile);
  } catch (const InputError& error) {
    throw InputError(fmt::format("cannot load the plugin {}: backend '{}': {}", host.library().string(),
                                 record.name.str(), error.what()));
  }
}

/// Why `record` cannot run where the user wants it to; nothing if it can.
std::optional<std::string> device_obstacle(const PluginHost& host, const protocol::BackendRecord& record,
                                           DeviceChoice wanted) {
  if (record.device == AP_HOST) {
    if (wanted == DeviceChoice::cuda) return "runs only on the host here, and CUDA was asked for";
    return std::nullopt;
  }
  if (wanted == DeviceChoice::host_sm80) return std::nullopt;
  if (wanted == DeviceChoice::host) return "runs only on a GPU, and the host was asked for";
  if (host.greeting().gpu_name.str().empty()) return "needs a GPU: " + host.greeting().gpu_error.str();
  return std::nullopt;
}

/// Of a name that is listed for both devices, only the version for `preferred` is used.
bool is_superseded(const protocol::BackendRecord& record, const PluginHost& host, ap_device preferred) {
  const auto supersedes = [&](const auto& other) { return other.name == record.name && other.device == preferred; };
  return record.device != preferred && std::ranges::any_of(host.backends(), supersedes);
}

class PluginBackend final : public Backend {
 public:
  PluginBackend(std::shared_ptr<PluginHost> host, std::uint32_t index, DeviceChoice wanted)
      : host_(std::move(host)),
        index_(index),
        profile_(declared_profile(*host_, record())),
        obstacle_(device_obstacle(*host_, record(), wanted)) {
    if (wanted == DeviceChoice::host_sm80 && record().device == AP_CUDA) emulation_ = Emulation{};
  }

  std::string name() const override { return record().name.str(); }
  bool stands_in_for_gpu_code() const override { return is_superseded(record(), *host_, AP_CUDA); }
  Profile profile() const override { return profile_; }
  const std::optional<Emulation>& emulation() const { return emulation_; }
  bool has_default_profile() const override { return !record().has_profile; }

  std::string device() const override {
    if (emulation_) return "host:sm80";
    if (record().device == AP_CUDA) return obstacle_ ? "cuda:none" : "cuda:" + host_->greeting().gpu_name.str();
    const std::string architecture = record().modelled_architecture.str();
    return architecture.empty() ? "cpu" : "host:" + architecture;
  }

  Features features() const override { return features_of(declared()); }
  std::optional<std::string> obstacle(const Problem& problem) override {
    return obstacle_ ? obstacle_ : missing_capabilities(problem, declared());
  }

  Outputs run(const Problem& problem) override {
    if (const auto reason = unsupported(problem)) throw Unsupported(*reason);
    const StagedCall call(problem, index_, declared());
    return results_of(call, problem, [&] { return call.outputs(problem); });
  }

  Gradients backward(const Problem& problem, const Outputs& forward) override {
    if (const auto reason = unsupported(problem)) throw Unsupported(*reason);
    if (!record().has_backward) return Backend::backward(problem, forward);
    const StagedCall call(problem, forward, index_, declared());
    return results_of(call, problem, [&] { return Outputs{forward.out, {}, call.gradients(problem)}; }).gradients;
  }

 private:
  Outputs results_of(const StagedCall& call, const Problem& problem, const std::function<Outputs()>& collect) {
    if (emulation_) call.fill_outputs(unwritten_fill);
    Outputs results;
    const auto inspect = [&] {
      results = collect();
      if (!emulation_) return;
      for_each_tensor(results, [&](const TensorId& id, const Tensor& result) {
        if (const auto finding = find_unwritten(problem, id.role(), result)) throw BackendCrash(*finding);
      });
    };
    try {
      host_->run(call, inspect);
    } catch (const NotEmulated& refusal) {
      if (emulation_ && emulation_->first_refusal.empty()) emulation_->first_refusal = refusal.what();
      throw;
    }
    return results;
  }

  const protocol::BackendRecord& record() const { return host_->backends()[index_]; }
  Declared declared() const { return {record().capabilities, record().features}; }

  std::shared_ptr<PluginHost> host_;
  std::uint32_t index_;
  Profile profile_;
  std::optional<std::string> obstacle_;
  std::optional<Emulation> emulation_;
};

}  // namespace

std::optional<Emulation> emulation_of(const Backend& backend) {
  const auto* of_plugin = dynamic_cast<const PluginBackend*>(&backend);
  return of_plugin == nullptr ? std::nullopt : of_plugin->emulation();
}

std::vector<std::unique_ptr<Backend>> load_plugin(const std::filesystem::path& library, const PluginOptions& options) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(library, error)) {
    throw InputError(
        fmt::format("cannot load the plugin {}: {}", library.string(), error ? error.message() : "it is not a file"));
  }
  const auto host = std::make_shared<PluginHost>(std::filesystem::absolute(library), options);
  const bool on_gpu = options.device == DeviceChoice::cuda || options.device == DeviceChoice::host_sm80 ||
                      !host->greeting().gpu_name.str().empty();
  std::vector<std::unique_ptr<Backend>> backends;
  for (std::uint32_t index = 0; index < host->backends().size(); ++index) {
    if (is_superseded(host->backends()[index], *host, on_gpu ? AP_CUDA : AP_HOST)) continue;
    backends.push_back(std::make_unique<PluginBackend>(host, index, options.device));
  }
  return backends;
}

}  // namespace attnparity

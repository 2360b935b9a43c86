#include "tools/wiring/lineup.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "framework/base/core/error.hpp"
#include "framework/base/core/words.hpp"

namespace attnparity {
namespace {

constexpr std::string_view plugin_source = "plugin of ";

/// Takes the names that the library answers to out of `names`.
void add_plugin(Lineup& lineup, const std::string& library, std::vector<std::string>& names,
                const BackendOptions& options) {
  auto offered = load_plugin(library, plugin_options(options));
  const auto is_unnamed = [&](const auto& backend) { return std::ranges::count(names, backend->name()) == 0; };
  std::vector<std::string> kernels(offered.size());
  std::ranges::transform(offered, kernels.begin(), &Backend::name);
  if (std::ranges::all_of(offered, is_unnamed)) {
    lineup.asked.push_back({.kind = Asked::Kind::backend, .name = library, .backends = kernels});
    lineup.whole_plugins.insert(lineup.whole_plugins.end(), kernels.begin(), kernels.end());
  } else {
    std::erase_if(offered, is_unnamed);
  }
  for (auto& backend : offered) {
    if (!lineup.plugin_of.emplace(backend->name(), library).second) {
      throw InputError(fmt::format("{} and {} both have a backend '{}'", lineup.plugin_of[backend->name()], library,
                                   backend->name()));
    }
    if (backend->stands_in_for_gpu_code()) {
      lineup.asked.push_back({.kind = Asked::Kind::kernel,
                              .name = "the CUDA version of " + backend->name(),
                              .remedy = "Give --device cuda to require it.",
                              .excused = true});
    }
    lineup.sources[backend->name()] = fmt::format("{}{}", plugin_source, fmt::join(kernels, ", "));
    std::erase(names, backend->name());
    lineup.owned.push_back(std::move(backend));
  }
}

/// Says which backends did not run as PTX although that was asked for, what kept one from it, and which could have.
void note_emulation(const Lineup& lineup, Report& report, DeviceChoice device) {
  std::vector<std::string> not_ptx;
  std::vector<std::string> without_gpu;
  for (const auto& backend : lineup.owned) {
    const std::optional<Emulation> emulation = emulation_of(*backend);
    if (!emulation) not_ptx.push_back(backend->name());
    if (emulation && !emulation->first_refusal.empty()) {
      report.notes.push_back(
          sentence(fmt::format("host:sm80 could not run all of {}: {}", backend->name(), emulation->first_refusal)));
    }
    if (backend->device() == "cuda:none") without_gpu.push_back(backend->name());
  }
  if (device == DeviceChoice::host_sm80 && !not_ptx.empty()) {
    report.notes.push_back(fmt::format("For {}, code that was compiled for the CPU ran, not PTX.", listed(not_ptx)));
  }
  if (device == DeviceChoice::automatic && !without_gpu.empty()) {
    report.notes.push_back(fmt::format("To run {} without a GPU, give --device host:sm80.", listed(without_gpu)));
  }
}

}  // namespace

void Lineup::add_to(Report& report, const BackendOptions& options) const {
  report.asked.insert(report.asked.begin(), asked.begin(), asked.end());
  note_unusable_gpu(report, options);
  note_emulation(*this, report, options.device);
}

std::vector<std::string> kernels_in_source(const std::string& source) {
  return source.starts_with(plugin_source) ? split(source.substr(plugin_source.size()), ',')
                                           : std::vector<std::string>();
}

void note_unusable_gpu(Report& report, const BackendOptions& options) {
  const auto ran_on_host = [](const Result& result) { return result.device.starts_with("host:"); };
  if (options.device != DeviceChoice::automatic || std::ranges::none_of(report.results, ran_on_host)) return;
  if (const auto reason = unusable_gpu()) report.notes.insert(report.notes.begin(), *reason);
}

Asked named_backend(const std::string& name) {
  return asked_backend(name, "Give it cases that it takes, on a machine that can run it, or leave its name out.");
}

Lineup make_lineup(const BackendSelection& selection, const std::vector<std::string>& by_default,
                   const BackendOptions& options) {
  std::vector<std::string> names = selection.plugins.empty() ? by_default : std::vector<std::string>{};
  if (selection.names) names = split(*selection.names, ',');
  plugin_options(options);  // Refuses a bad timeout, whether or not a plugin is named.
  Lineup lineup;
  if (selection.names) std::ranges::transform(names, std::back_inserter(lineup.asked), named_backend);
  for (const std::string& library : selection.plugins) add_plugin(lineup, library, names, options);
  for (auto& backend : make_backends(names, options)) lineup.owned.push_back(std::move(backend));
  return lineup;
}

}  // namespace attnparity

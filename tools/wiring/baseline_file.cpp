#include "tools/wiring/baseline_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "framework/base/core/error.hpp"
#include "framework/base/core/file.hpp"
#include "reference/reference.hpp"
#include "tools/wiring/lineup.hpp"

namespace attnparity {
namespace {

/// One backend may be held to the entries of one other, as when a kernel is replaced.
Baseline adopted(const Baseline& baseline, const std::string& name) {
  Baseline renamed;
  for (auto [key, entry] : baseline) {
    entry.backend = name;
    add_measurements(renamed, {entry});
  }
  return renamed;
}

/// Sorts the backends of the baseline that are not in the run. Those of a plugin that is are gone; those that may be
/// are returned as open.
std::vector<Asked> find_gone_kernels(const std::vector<Backend*>& backends,
                                     const std::vector<std::string>& whole_plugins, GateOptions& options) {
  const Baseline& baseline = options.standard->baseline;
  std::map<std::string, std::string> absent;  // With the source of each.
  for (const auto& [key, entry] : baseline) {
    if (std::ranges::count(backends, entry.backend, &Backend::name) == 0) absent[entry.backend] = entry.source;
  }
  // A plugin of which the baseline knows no kernel may have renamed them all.
  std::set<std::string> known_plugins;
  for (const std::string& kernel : whole_plugins) {
    if (has_backend(baseline, kernel)) known_plugins.insert(options.sources.at(kernel));
  }
  const bool has_new_plugin = std::ranges::any_of(
      whole_plugins, [&](const std::string& kernel) { return !known_plugins.contains(options.sources.at(kernel)); });
  std::vector<Asked> doubts;
  for (const auto& [backend, source] : absent) {
    const std::vector<std::string> neighbours = kernels_in_source(source);
    if (std::ranges::find_first_of(neighbours, whole_plugins) != neighbours.end()) {
      options.standard->gone_backends.push_back(backend);
    } else if (source.empty() ? !is_built_in(backend) : has_new_plugin && !neighbours.empty()) {
      doubts.push_back(
          {Asked::Kind::kernel, backend,
           fmt::format("The baseline has {}, which did not run, and may have been a kernel of a plugin that did.",
                       backend),
           "If it is another's, update the baseline with each, or name the kernels to run with --backends."});
    }
  }
  return doubts;
}

/// Returns false, and changes nothing, unless the baseline has one of `backends`, or is of one other as they are one.
bool match_names(Baseline& baseline, const std::vector<Backend*>& backends, Report& part) {
  if (std::ranges::any_of(backends, [&](const Backend* of) { return has_backend(baseline, of->name()); })) return true;
  const std::string other = baseline.empty() ? "" : baseline.begin()->second.backend;
  const auto is_of_other = [&](const auto& entry) { return entry.second.backend == other; };
  if (baseline.empty() || backends.size() > 1 || !std::ranges::all_of(baseline, is_of_other)) return false;
  const std::string name = backends.at(0)->name();
  part.notes.push_back(fmt::format("The baseline has only {}, so {} was held to those entries.", other, name));
  baseline = adopted(baseline, name);
  return true;
}

}  // namespace

Baseline BaselineFile::load() const {
  if (updates && !copy) require_writable(path);
  const std::string file = copy.value_or(path);
  return !updates || std::filesystem::exists(file) ? load_baseline(file) : Baseline{};
}

void BaselineFile::open(const std::vector<Backend*>& backends, const std::vector<std::string>& whole_plugins,
                        GateOptions& options, Report& part) const {
  options.standard = Standard{.baseline = load(), .accepted = accepted, .is_being_updated = updates};
  if (!updates && !match_names(options.standard->baseline, backends, part)) {
    throw InputError(
        fmt::format("baseline {} has no entry for {}; add them with {}", path, backends.at(0)->name(), how_to_update));
  }
  const auto doubts =
      whole_plugins.empty() ? std::vector<Asked>() : find_gone_kernels(backends, whole_plugins, options);
  if (updates) return;
  part.asked.insert(part.asked.end(), doubts.begin(), doubts.end());
  part.asked.push_back({.kind = Asked::Kind::baseline,
                        .name = path,
                        .remedy = fmt::format("Run cases that it has, or add these with {}.", how_to_update)});
}

std::string BaselineFile::update(const Report& report) const {
  if (update_baseline(path, report)) return fmt::format("Updated {}.", path);
  return fmt::format(
      "{} was not updated: that takes a run in which something passes and nothing fails. To record a case's failures "
      "and losses as known, name it with {}.",
      path, how_to_accept);
}

void OtherBuild::open(const Suite& suite, const std::vector<Backend*>& new_backends,
                      const std::vector<std::string>& whole_plugins, GateOptions& new_options, Report& part) const {
  open(*run_gate(suite, backends, make_oracle, own_options()).gate, new_backends, whole_plugins, new_options, part);
}

GateOptions OtherBuild::own_options() const {
  GateOptions own = options;
  own.demands = {};
  own.standard = Standard{.baseline = {}, .accepted = {"*"}, .build = name};
  return own;
}

void OtherBuild::open(const GateRecord& run, const std::vector<Backend*>& new_backends,
                      const std::vector<std::string>& whole_plugins, GateOptions& new_options, Report& part) const {
  Standard& standard = new_options.standard.emplace(Standard{.baseline = {}, .build = name});
  add_measurements(standard.baseline, run.measurements);
  add_measurements(standard.baseline, run.accepted_failures);
  Report of_renaming;
  if (!standard.baseline.empty() && !match_names(standard.baseline, new_backends, of_renaming)) {
    throw InputError(fmt::format("{} has no kernel {} to compare with", name, new_backends.at(0)->name()));
  }
  if (!whole_plugins.empty())
    std::ranges::move(find_gone_kernels(new_backends, whole_plugins, new_options), std::back_inserter(part.asked));
  part.asked.push_back({.kind = Asked::Kind::baseline, .name = name});
}

}  // namespace attnparity

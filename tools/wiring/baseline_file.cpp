#include "tools/wiring/baseline_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "framework/core/error.hpp"
#include "tools/wiring/report_files.hpp"

namespace attnparity {

Baseline BaselineFile::open(const std::vector<Backend*>& backends, std::vector<std::string>& notes) const {
  if (updates) {
    require_writable(path);
    return std::filesystem::exists(path) ? load_baseline(path) : Baseline{};
  }
  Baseline baseline = load_baseline(path);
  const auto is_known = [&](const Backend* backend) { return has_backend(baseline, backend->name()); };
  if (std::ranges::any_of(backends, is_known)) return baseline;

  // A baseline with nothing about these backends would pass them unseen. But one backend may be held to the entries
  // of one other, as when a kernel is replaced.
  const std::string name = backends.at(0)->name();
  const std::string other = baseline.empty() ? "" : baseline.begin()->second.backend;
  const auto is_of_other = [&](const auto& entry) { return entry.second.backend == other; };
  if (baseline.empty() || backends.size() > 1 || !std::ranges::all_of(baseline, is_of_other)) {
    throw InputError(fmt::format("baseline {} has no entry for {}; add them with {}", path, name, how_to_update));
  }
  notes.push_back(fmt::format("The baseline has only {}, so {} was held to those entries.", other, name));
  Baseline adopted;
  for (auto [key, entry] : baseline) {
    entry.backend = name;
    add_measurements(adopted, {entry});
  }
  return adopted;
}

std::string BaselineFile::update(const Report& report) const {
  if (update_baseline(path, report)) return fmt::format("Updated {}.", path);
  return fmt::format(
      "{} was not updated: that takes a run in which something passes and nothing fails. To accept a loss, delete its "
      "entries, or the file.",
      path);
}

}  // namespace attnparity

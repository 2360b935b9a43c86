#include "framework/runs/gate/baseline.hpp"

#include <dirent.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <nlohmann/json.hpp>
#include <system_error>

#include "framework/base/core/error.hpp"
#include "framework/base/core/file.hpp"
#include "framework/base/io/json.hpp"

namespace attnparity::inline runs {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr std::string_view baseline_format = "attnparity.baseline/1";

const Json& field(const Json& object, const char* name, bool (*is_valid)(const Json&), std::string_view rule) {
  if (!object.contains(name)) throw InputError(fmt::format("{} lacks the field '{}'", json_excerpt(object), name));
  if (is_valid(object[name])) return object[name];
  throw InputError(fmt::format("{} must be {}, got {}", name, rule, json_excerpt(object[name])));
}

std::string text(const Json& object, const char* name) {
  return field(object, name, [](const Json& value) { return value.is_string(); }, "a string");
}

double error_size(const Json& object, const char* name) {
  const auto is_size = [](const Json& value) { return value.is_number() && value.get<double>() >= 0; };
  return field(object, name, is_size, "a number from 0 up");
}

void add_entry(Baseline& baseline, const Json& entry) {
  const std::size_t earlier = baseline.size();
  try {
    add_measurements(baseline, {{.case_name = text(entry, "case"),
                                 .backend = text(entry, "backend"),
                                 .tensor = TensorId(text(entry, "tensor")),
                                 .mean_abs = error_size(entry, "error"),
                                 .standard_error = error_size(entry, "spread"),
                                 .hash = text(entry, "hash"),
                                 .case_hash = text(entry, "case_hash"),
                                 .source = entry.contains("source") ? text(entry, "source") : ""}});
    if (baseline.size() == earlier) throw InputError("an earlier entry has the same case, backend and tensor");
  } catch (const InputError& error) {
    throw InputError(fmt::format("entries[{}]: {}", earlier, error.what()));
  }
}

Baseline parse_baseline(const std::string& json_text) {
  const Json document = parse_guarded_json(json_text, {.max_values = json_text.size()});
  if (const std::string format = text(document, "format"); format != baseline_format) {
    throw InputError(fmt::format("format must be '{}', got '{}'", baseline_format, format));
  }
  Baseline baseline;
  for (const Json& entry : field(document, "entries", [](const Json& value) { return value.is_array(); }, "a list")) {
    add_entry(baseline, entry);
  }
  return baseline;
}

/// An entry a line, in the order of their keys, so that a diff shows only what changed.
std::string render_baseline(const Baseline& baseline) {
  const auto quoted = [](const std::string& name) {
    return Json(name).dump(-1, ' ', false, Json::error_handler_t::replace);
  };
  std::vector<std::string> lines;
  for (const auto& [key, entry] : baseline) {
    lines.push_back(fmt::format(
        R"({{"case": {}, "backend": {}, "tensor": {}, "error": {}, "spread": {}, "hash": {}, "case_hash": {}{}}})",
        quoted(entry.case_name), quoted(entry.backend), quoted(entry.tensor.name()), entry.mean_abs,
        entry.standard_error, quoted(entry.hash), quoted(entry.case_hash),
        entry.source.empty() ? "" : R"(, "source": )" + quoted(entry.source)));
  }
  return fmt::format("{{\"format\": \"{}\", \"entries\": [\n{}\n]}}\n", baseline_format, fmt::join(lines, ",\n"));
}

/// Held until it is destroyed. The lock is on the folder of the file itself, past any link: an update replaces it.
auto lock_folder_of(const fs::path& path) {
  const auto close = [](DIR* folder) { ::closedir(folder); };
  std::unique_ptr<DIR, decltype(close)> folder(::opendir(link_target(path).parent_path().c_str()), close);
  if (folder && ::flock(::dirfd(folder.get()), LOCK_EX) == 0) return folder;
  throw InputError(
      fmt::format("cannot lock the folder of {}: {}", path.string(), std::generic_category().message(errno)));
}

/// The lower error stays, or losses that are each too small to fail would add up over many updates.
Measurement updated(const Baseline& baseline, Measurement now) {
  const auto before = baseline.find({now.case_name, now.backend, now.tensor});
  if (before != baseline.end() && before->second.case_hash == now.case_hash && before->second.mean_abs < now.mean_abs) {
    now.mean_abs = before->second.mean_abs;
    now.standard_error = before->second.standard_error;
  }
  return now;
}

}  // namespace

void add_measurements(Baseline& baseline, const std::vector<Measurement>& measurements) {
  for (const Measurement& entry : measurements) baseline[{entry.case_name, entry.backend, entry.tensor}] = entry;
}

bool has_backend(const Baseline& baseline, const std::string& backend) {
  return std::ranges::any_of(baseline, [&](const auto& entry) { return entry.second.backend == backend; });
}

Baseline load_baseline(const fs::path& path) {
  const std::string json_text = read_text_file(path);
  try {
    return parse_baseline(json_text);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", path.string(), error.what()));
  }
}

bool update_baseline(const fs::path& path, const Report& report) {
  if (!report.gate || report.gate->measurements.empty() || overall_verdict(report) == Verdict::fail) return false;
  const auto lock = lock_folder_of(path);
  Baseline baseline = fs::exists(path) ? load_baseline(path) : Baseline{};
  for (const Measurement& now : report.gate->measurements) add_measurements(baseline, {updated(baseline, now)});
  write_file_atomically(path, render_baseline(baseline));
  return true;
}

}  // namespace attnparity::inline runs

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
#include "framework/record/names.hpp"

namespace attnparity::inline runs {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr std::string_view format_of_passes = "attnparity.baseline/1";
/// It may hold known failures, which a reader of the first format would not know for such.
constexpr std::string_view format_with_failures = "attnparity.baseline/2";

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

Measurement parse_entry(const Json& entry) {
  Measurement read{.case_name = text(entry, "case"),
                   .backend = text(entry, "backend"),
                   .tensor = TensorId(text(entry, "tensor")),
                   .hash = "",
                   .case_hash = text(entry, "case_hash"),
                   .source = entry.contains("source") ? text(entry, "source") : ""};
  if (entry.contains("known")) {
    const auto is_failure = [](const Json& value) { return value == "fail" || value == "crashed"; };
    read.failure =
        field(entry, "known", is_failure, "'fail' or 'crashed'") == "fail" ? Verdict::fail : Verdict::crashed;
    return read;
  }
  read.mean_abs = error_size(entry, "error");
  read.standard_error = error_size(entry, "spread");
  read.hash = text(entry, "hash");
  if (entry.contains("repeatable")) {
    read.repeatable =
        field(entry, "repeatable", [](const Json& value) { return value.is_boolean(); }, "true or false").get<bool>();
  }
  return read;
}

void add_entry(Baseline& baseline, const Json& entry) {
  const std::size_t earlier = baseline.size();
  try {
    add_measurements(baseline, {parse_entry(entry)});
    if (baseline.size() == earlier) throw InputError("an earlier entry has the same case, backend and tensor");
  } catch (const InputError& error) {
    throw InputError(fmt::format("entries[{}]: {}", earlier, error.what()));
  }
}

Baseline parse_baseline(const std::string& json_text) {
  const Json document = parse_guarded_json(json_text, {.max_values = json_text.size()});
  if (const std::string format = text(document, "format");
      format != format_of_passes && format != format_with_failures) {
    throw InputError(
        fmt::format("format must be '{}' or '{}', got '{}'", format_of_passes, format_with_failures, format));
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
    const std::string outcome = entry.failure ? fmt::format(R"("known": "{}")", verdict_name(*entry.failure))
                                              : fmt::format(R"("error": {}, "spread": {}, "hash": {})", entry.mean_abs,
                                                            entry.standard_error, quoted(entry.hash));
    lines.push_back(fmt::format(R"({{"case": {}, "backend": {}, "tensor": {}, {}, "case_hash": {}{}{}}})",
                                quoted(entry.case_name), quoted(entry.backend), quoted(entry.tensor.name()), outcome,
                                quoted(entry.case_hash),
                                entry.source.empty() ? "" : R"(, "source": )" + quoted(entry.source),
                                entry.repeatable ? fmt::format(R"(, "repeatable": {})", *entry.repeatable) : ""));
  }
  const bool has_failures = std::ranges::any_of(baseline, [](const auto& of) { return of.second.failure.has_value(); });
  return fmt::format("{{\"format\": \"{}\", \"entries\": [\n{}\n]}}\n",
                     has_failures ? format_with_failures : format_of_passes, fmt::join(lines, ",\n"));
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
  if (before != baseline.end() && !before->second.failure && before->second.case_hash == now.case_hash &&
      before->second.mean_abs < now.mean_abs) {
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
  if (!report.gate || overall_verdict(report) == Verdict::fail) return false;
  const GateRecord& gate = *report.gate;
  const auto is_outdated = [](const BaselineComparison& of) { return of.is_accepted || of.change == Change::mended; };
  if (gate.measurements.empty() && gate.accepted_failures.empty() &&
      std::ranges::none_of(gate.comparisons, is_outdated)) {
    return false;
  }
  const auto lock = lock_folder_of(path);
  Baseline baseline = fs::exists(path) ? load_baseline(path) : Baseline{};
  for (const BaselineComparison& of : gate.comparisons) {
    if (is_outdated(of)) baseline.erase({of.case_name, of.backend, of.tensor});
  }
  for (const Measurement& now : gate.measurements) add_measurements(baseline, {updated(baseline, now)});
  add_measurements(baseline, gate.accepted_failures);
  write_file_atomically(path, render_baseline(baseline));
  return true;
}

}  // namespace attnparity::inline runs

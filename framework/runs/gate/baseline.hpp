#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <tuple>

#include "framework/record/report.hpp"

namespace attnparity::inline runs {

/// Measurements by case, backend and tensor.
using Baseline = std::map<std::tuple<std::string, std::string, TensorId>, Measurement>;

void add_measurements(Baseline& baseline, const std::vector<Measurement>& measurements);
bool has_backend(const Baseline& baseline, const std::string& backend);

/// Throws InputError, naming the file and the entry.
Baseline load_baseline(const std::filesystem::path& path);

/// Puts the report's measurements and accepted failures in the file, which need not exist, and keeps its other entries.
/// The file is replaced whole or not at all, and shards that end together take turns. Returns false, and changes
/// nothing, unless the report is of a gate that did not fail, and has something to put there. Throws InputError.
bool update_baseline(const std::filesystem::path& path, const Report& report);

}  // namespace attnparity::inline runs

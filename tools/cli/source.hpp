#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "framework/runs/check/check_dumps.hpp"

namespace attnparity::cli {

/// What `run` and `tolerance` work on: one scenario, or the files of dumps.
struct Source {
  std::vector<std::string> names;
  std::vector<std::string> overrides;  ///< For a scenario.
  DumpOptions settings;                ///< For dumps.
  bool describes_a_dump = false;       ///< Whether any of those was given.

  std::vector<std::filesystem::path> paths() const { return {names.begin(), names.end()}; }
};

/// Throws InputError for an argument that suits only the other kind of input.
bool is_scenario(const Source& source);

/// Names --sample-rows on standard error, if this many pairs of query and key could take very long without it.
void suggest_sampling(double pairs);

}  // namespace attnparity::cli

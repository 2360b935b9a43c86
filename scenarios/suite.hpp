#pragma once

#include <string>
#include <vector>

#include "framework/runs/gate/suite.hpp"
#include "scenarios/scenario.hpp"

namespace attnparity {

std::vector<ScenarioInfo> builtin_suites();

/// A built-in's name, or the path of a JSON file. The overrides, as load_scenario takes them, apply to every case
/// that `patterns` select, as in select_cases().
/// Each case is validated, and none is drawn. Throws InputError, which names the file and the case.
Suite load_suite(const std::string& name_or_path, const std::vector<std::string>& overrides = {},
                 const std::vector<std::string>& patterns = {});

/// A suite file that spells out these cases of a suite that was loaded without overrides: a scenario on each line.
std::string render_suite(const std::vector<GateCase>& cases);

}  // namespace attnparity

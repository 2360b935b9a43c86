#pragma once

#include <map>
#include <string>
#include <vector>

#include "framework/runs/gate/suite.hpp"
#include "scenarios/scenario.hpp"

namespace attnparity {

std::vector<ScenarioInfo> builtin_suites();

/// Whether it is that of a case of some search, or of one fitted from that.
bool is_searched_name(const std::string& name);

/// The texts of suite files, by their paths as they are given or extended.
using SuiteFiles = std::map<std::string, std::string>;

/// What a user asks of a suite.
struct CaseChoice {
  std::vector<std::string> overrides = {};  ///< As load_scenario takes them, for every case that is selected.
  std::vector<std::string> patterns = {};   ///< See select_cases. The name of a case of any search adds that case.
  Index search = 0;                         ///< How many random cases to add, as "search/SEED/NUMBER".
  Index seed = 0;
};

/// A built-in's name, or the path of a JSON file. Each case is validated, and no input is drawn. Throws InputError,
/// which names the file and the case.
Suite load_suite(const std::string& name_or_path, const CaseChoice& choice = {});
/// The same, but a file is read only if `files` lacks it, and is then added.
Suite load_suite(const std::string& name_or_path, const CaseChoice& choice, SuiteFiles& files);

/// A suite file that spells out these cases of a suite that was loaded without overrides: a scenario on each line.
std::string render_suite(const std::vector<GateCase>& cases);

}  // namespace attnparity

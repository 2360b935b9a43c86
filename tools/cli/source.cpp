#include "tools/cli/source.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "framework/base/core/error.hpp"
#include "scenarios/scenario.hpp"
#include "tools/cli/console.hpp"

namespace attnparity::cli {

bool is_scenario(const Source& source) {
  const std::string& first = source.names.front();
  if (std::ranges::count(builtin_scenarios(), first, &ScenarioInfo::name) == 0 && holds_tensors(first)) {
    if (source.overrides.empty()) return false;
    throw InputError(fmt::format("--set changes a scenario, and {} is a dump", first));
  }
  if (source.names.size() > 1) {
    throw InputError(fmt::format("unexpected argument '{}': {} is read as a scenario", source.names[1], first));
  }
  if (source.describes_a_dump) {
    throw InputError(fmt::format(
        "flags such as --mask, --scale and --dtype describe a dump, and {} is read as a scenario: change it with --set",
        first));
  }
  return true;
}

void suggest_sampling(double pairs) {
  constexpr double many_pairs = 0x1p33;
  if (pairs <= many_pairs) return;
  write_notice(
      fmt::format("if the mask hides few of the {:.2g} query-key pairs, this may take long; --sample-rows N judges "
                  "only N rows of each head",
                  pairs));
}

}  // namespace attnparity::cli

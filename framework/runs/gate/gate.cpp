#include "framework/runs/gate/gate.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <list>
#include <set>

#include "framework/base/core/error.hpp"
#include "framework/base/core/names.hpp"
#include "framework/base/core/version.hpp"
#include "framework/record/names.hpp"
#include "framework/runs/gate/measurement.hpp"
#include "framework/runs/gate/recorder.hpp"

namespace attnparity::inline runs {
namespace {

std::vector<std::string> names_of(const std::vector<Backend*>& backends) {
  if (backends.empty()) throw InputError("the gate needs at least one backend");
  std::vector<std::string> names;
  for (const Backend* backend : backends) {
    if (std::ranges::count(names, backend->name()) > 0) {
      throw InputError(fmt::format("backends must differ, got '{}' twice", backend->name()));
    }
    names.push_back(backend->name());
  }
  return names;
}

std::string run_hash(const std::vector<GateCase>& cases, const std::vector<Backend*>& backends,
                     const GateOptions& options) {
  std::string text = fmt::format("{} {}\n", options.require_all, options.standard.has_value());
  for (const Demand demand : options.demands) text += demand_names[static_cast<std::size_t>(demand)];
  for (const Backend* backend : backends) {
    text += fmt::format("{} {} {}\n", backend->name(), backend->device(), backend->profile().fingerprint());
  }
  if (const auto& standard = options.standard) {
    text += fmt::format("{} {} {}\n", standard->build, standard->is_being_updated, fmt::join(standard->accepted, " "));
    // Each shard has its own run of another build, and its own state of a file that is being updated.
    const bool is_shared = standard->build.empty() && !standard->is_being_updated;
    for (const auto& [key, entry] : is_shared ? standard->baseline : Baseline{}) {
      text += fmt::format("{} {} {} {}\n", entry.case_name, entry.hash, entry.mean_abs, entry.repeatable == true);
    }
  }
  for (const GateCase& item : cases) text += fmt::format("{} {}\n", item.name, item.definition);
  return stable_hash(text);
}

bool is_for(const Backend* backend, const GateCase& item) {
  return std::ranges::includes(backend->features(), item.only_with);
}

/// Those that are for some backend. If none is, they all stay, to be reported as unsupported.
std::vector<GateCase> cases_for(const std::vector<Backend*>& backends, std::vector<GateCase> cases) {
  const auto is_for_none = [&](const GateCase& item) {
    return std::ranges::none_of(backends, [&](const Backend* backend) { return is_for(backend, item); });
  };
  if (!std::ranges::all_of(cases, is_for_none)) std::erase_if(cases, is_for_none);
  return cases;
}

void require_usable(const GateOptions& options, const std::vector<GateCase>& cases) {
  const Shard& shard = options.shard;
  if (shard.index < 1 || shard.index > shard.count) {
    throw InputError(fmt::format("there is no shard {} of {}", shard.index, shard.count));
  }
  if (!options.standard && std::ranges::count(options.demands, Demand::same_bits) > 0) {
    throw InputError("to require same-bits needs a baseline, or another build to compare with");
  }
  for (const std::string& pattern : options.standard ? options.standard->accepted : std::vector<std::string>{}) {
    const auto is_of_case = [&](const GateCase& item) {
      return options.standard->holds(item) &&
             (matches_case(origin_of(pattern), origin_of(item.name)) || matches_case(pattern, item.name));
    };
    const auto is_of_entry = [&](const auto& entry) { return matches_case(pattern, entry.second.case_name); };
    if (std::ranges::any_of(cases, is_of_case) || std::ranges::any_of(options.standard->baseline, is_of_entry))
      continue;
    throw InputError(fmt::format(
        "there is no case '{}' to accept, in this run or its baseline, which holds no searched case", pattern));
  }
}

}  // namespace

std::vector<Demand> parse_demands(const std::vector<std::string>& names) {
  std::set<Demand> demands;
  for (const std::string& name : names) {
    const auto* const found = std::ranges::find(demand_names, name);
    if (found == demand_names.end()) {
      throw InputError(unknown_name_message("requirement", name, {demand_names.begin(), demand_names.end()}));
    }
    demands.insert(static_cast<Demand>(found - demand_names.begin()));
  }
  return {demands.begin(), demands.end()};
}

Report run_gate(const Suite& suite, const std::vector<Backend*>& backends, const OracleFactory& make_oracle,
                const GateOptions& options) {
  const std::vector<std::string> names = names_of(backends);
  const std::vector<GateCase> cases = cases_for(backends, select_cases(suite, options.case_patterns));
  require_usable(options, cases);
  const Shard& shard = options.shard;
  Report report;
  GateRecord& gate = report.gate.emplace(GateRecord{.suite = suite.name,
                                                    .run_hash = run_hash(cases, backends, options),
                                                    .replay = options.replay,
                                                    .shard = shard,
                                                    .demands = options.demands,
                                                    .against = options.standard ? options.standard->build : ""});
  const auto regression = options.standard ? std::make_unique<Regression>(*options.standard, gate) : nullptr;
  std::list<Recorder> recorders;
  for (Backend* backend : backends) {
    recorders.emplace_back(Runner{*backend, make_oracle, options.prepare}, suite.axes, options, regression.get(),
                           report);
  }
  const Index total = ceil_div(std::ssize(cases) - (shard.index - 1), shard.count);
  for (Index done = 0; done < total; ++done) {
    const GateCase& item = cases[shard.index - 1 + done * shard.count];
    options.progress(item.name, done, total);
    gate.cases.push_back(item.name);
    const bool is_for_any =
        std::ranges::any_of(backends, [&](const Backend* backend) { return is_for(backend, item); });
    std::shared_ptr<Oracle> oracle;
    for (Recorder& recorder : recorders) {
      if (!is_for_any || is_for(&recorder.backend(), item)) recorder.run_case(item, oracle);
    }
    if (regression) regression->compare_gone_backends(item.name);
  }
  for (Recorder& recorder : recorders) recorder.finish();
  std::ranges::stable_sort(gate.common, std::greater{}, [](const Common& common) { return common.cases.size(); });
  if (regression && options.case_patterns.empty() && shard.index == 1) regression->compare_suite(cases, names);
  report.provenance = {.version = std::string(version()), .title = gate_title(gate), .replay = gate.replay};
  return report;
}

}  // namespace attnparity::inline runs

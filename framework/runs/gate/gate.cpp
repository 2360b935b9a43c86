#include "framework/runs/gate/gate.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <list>
#include <set>

#include "framework/base/core/error.hpp"
#include "framework/base/core/names.hpp"
#include "framework/base/core/version.hpp"
#include "framework/record/merge.hpp"
#include "framework/record/names.hpp"
#include "framework/runs/check/comparison.hpp"
#include "framework/runs/gate/measurement.hpp"
#include "framework/runs/gate/recorder.hpp"

namespace attnparity::inline runs {
namespace {

std::string run_hash(const std::vector<GateCase>& cases, const std::vector<Backend*>& backends,
                     const GateOptions& options) {
  std::string text = fmt::format("{} {}\n", options.require_all, options.standard.has_value());
  for (const Demand demand : options.demands) text += demand_name(demand);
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

/// A run, from the choice of its cases to its report.
class GateRun {
 public:
  GateRun(const Suite& suite, const std::vector<Backend*>& backends, const OracleFactory& make_oracle,
          const GateOptions& options, bool is_part = false)
      : options_(options),
        backends_(backends),
        names_(distinct_names(backends)),
        cases_(cases_for(backends, select_cases(suite, options.case_patterns))) {
    require_usable(options, cases_);
    GateRecord& gate = report_.gate.emplace(GateRecord{.suite = suite.name,
                                                       .run_hash = run_hash(cases_, backends, options),
                                                       .replay = options.replay,
                                                       .shard = options.shard,
                                                       .demands = options.demands,
                                                       .against = options.standard ? options.standard->build : ""});
    if (options.standard) regression_ = std::make_unique<Regression>(*options.standard, gate);
    for (Backend* backend : backends) {
      recorders_.emplace_back(Runner{*backend, make_oracle, options.prepare}, suite.axes, cases_, options,
                              regression_.get(), report_, is_part);
    }
  }

  /// Of its shard.
  Index size() const { return ceil_div(std::ssize(cases_) - (options_.shard.index - 1), options_.shard.count); }

  void run_cases(Index first, Index count) {
    for (Index done = 0; done < count; ++done) {
      const GateCase& item = case_at(first + done);
      options_.progress(item.name, done, count);
      report_.gate->cases.push_back(item.name);
      const bool is_for_any = std::ranges::any_of(backends_, [&](const Backend* of) { return is_for(of, item); });
      std::shared_ptr<Oracle> oracle;
      for (Recorder& recorder : recorders_) {
        if (!is_for_any || is_for(&recorder.backend(), item)) recorder.run_case(item, oracle);
      }
      if (regression_) regression_->compare_gone_backends(item.name);
    }
  }

  GatePart part() && { return {std::move(report_), recorders_.front().traces()}; }

  void adopt(const std::vector<GatePart>& parts, const std::set<std::string>& deadly) {
    std::vector<CaseTrace> traces;
    for (const GatePart& part : parts) {
      append_cases(report_, part.report);
      traces.insert(traces.end(), part.traces.begin(), part.traces.end());
    }
    drop_repeats_of_cases(report_);
    std::vector<GateCase> own(size());
    for (Index number = 0; number < size(); ++number) own[number] = case_at(number);
    if (!std::ranges::equal(report_.gate->cases, own, {}, {}, &GateCase::name)) {
      throw InputError("the parts of a run must hold each of its cases once, and in order");
    }
    recorders_.front().adopt(own, traces, deadly);
  }

  Report finish() && {
    for (Recorder& recorder : recorders_) recorder.finish();
    if (regression_ && options_.case_patterns.empty() && options_.shard.index == 1) {
      regression_->compare_suite(cases_, names_);
    }
    finish_gate_report(report_, std::string(version()));
    return std::move(report_);
  }

 private:
  const GateCase& case_at(Index number) const {
    return cases_.at(options_.shard.index - 1 + number * options_.shard.count);
  }

  const GateOptions& options_;
  std::vector<Backend*> backends_;
  std::vector<std::string> names_;
  std::vector<GateCase> cases_;
  Report report_;
  std::unique_ptr<Regression> regression_;
  std::list<Recorder> recorders_;
};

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
  GateRun run(suite, backends, make_oracle, options);
  run.run_cases(0, run.size());
  return std::move(run).finish();
}

Index count_gate_cases(const Suite& suite, Backend& backend, const GateOptions& options) {
  const OracleFactory no_oracle;
  return GateRun(suite, {&backend}, no_oracle, options).size();
}

GatePart run_gate_part(const Suite& suite, Backend& backend, const OracleFactory& make_oracle,
                       const GateOptions& options, Index first, Index count) {
  GateRun run(suite, {&backend}, make_oracle, options, /*is_part=*/true);
  run.run_cases(first, count);
  return std::move(run).part();
}

Report join_gate_parts(const Suite& suite, Backend& backend, const OracleFactory& make_oracle,
                       const GateOptions& options, const std::vector<GatePart>& parts,
                       const std::set<std::string>& deadly) {
  GateRun run(suite, {&backend}, make_oracle, options);
  run.adopt(parts, deadly);
  return std::move(run).finish();
}

}  // namespace attnparity::inline runs

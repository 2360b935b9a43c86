#include "tools/wiring/run.hpp"

#include <fmt/format.h>

#include "framework/base/core/error.hpp"
#include "framework/call/problem/wording.hpp"
#include "framework/judge/row_sample.hpp"
#include "framework/record/sampling.hpp"
#include "framework/runs/check/check.hpp"
#include "framework/runs/check/comparison.hpp"
#include "framework/runs/check/findings.hpp"
#include "framework/runs/stack/stack.hpp"

namespace attnparity {
namespace {

/// The audit asks the rule about every pair, however sparse the mask; this many take some seconds.
constexpr double max_audited_pairs = 0x1p30;

void audit(const Scenario& scenario, const Mask& mask, Report& report) {
  const double pairs =
      static_cast<double>(mask.distinct_batches()) * mask.distinct_heads() * mask.shape().q_len * mask.shape().kv_len;
  if (pairs > max_audited_pairs) {
    report.notes.push_back(fmt::format("The mask was not audited: it has {:.2g} pairs, and the audit stops at {:.2g}.",
                                       pairs, max_audited_pairs));
    return;
  }
  report.mask_audits.push_back({scenario.name, audit_mask(mask)});
}

std::map<std::string, Profile> profiles_by_name(const std::vector<Backend*>& backends) {
  std::map<std::string, Profile> profiles;
  for (std::size_t i = 0; const std::string& name : distinct_names(backends))
    profiles.emplace(name, backends[i++]->profile());
  return profiles;
}

/// Every trial is diagnosed, and the first few failures of each backend are probed and shrunk.
auto examiner(const OracleFactory& make_oracle, const InvestigationOptions& options) {
  return [&, failures = std::map<const Backend*, Index>()](Backend& backend, Oracle& oracle, Trial& trial) mutable {
    if (has_wrong_outputs(trial) && failures[&backend]++ < options.probed_failures) {
      investigate(backend, oracle, make_oracle, trial, options);
    } else {
      diagnose_trial(backend, oracle, make_oracle, trial);
    }
  };
}

/// One run of some backends, on any number of calls.
class Run {
 public:
  Run(const std::vector<Backend*>& backends, const Closeness& closeness, const OracleFactory& make_oracle,
      const RunOptions& options)
      : make_oracle_(make_oracle),
        options_(options),
        comparison_{"", backends, closeness, options.tolerances, examiner(make_oracle, options.investigation)},
        context_{.profiles = profiles_by_name(backends), .aligned = options.aligned} {}

  void add_call(const Problem& problem, const CaseLabel& label, Report& report, const Progress& progress) {
    comparison_.case_name = label.case_name;
    if (const Index q_len = problem.shape().q_len;
        options_.sample_rows && std::ssize(sample_queries(q_len, *options_.sample_rows)) < q_len) {
      compare_sampled(comparison_, *make_oracle_(problem), *options_.sample_rows, label.layer, report, progress);
    } else {
      compare_isolated(comparison_, *make_oracle_(problem), label.layer, report, progress);
    }
  }

  void add_stack(const StackSpec& spec, const std::string& case_name, Report& report) {
    comparison_.case_name = case_name;
    context_.noise_mismatch_fractions = run_stack(spec, comparison_, make_oracle_, report, options_.progress);
  }

  void add_findings(Report& report) const { report.findings = answer_questions(report, context_); }

 private:
  const OracleFactory& make_oracle_;
  const RunOptions& options_;
  Comparison comparison_;
  FindingContext context_;
};

}  // namespace

Report run_scenario(const Scenario& scenario, const std::vector<Backend*>& backends, const OracleFactory& make_oracle,
                    const RunOptions& options) {
  if (options.sample_rows && scenario.layers > 1) {
    throw InputError(
        fmt::format("--sample-rows needs layers=1, got {}: each layer of a stack takes every row of the one before",
                    scenario.layers));
  }
  Run run(backends, scenario.closeness, make_oracle, options);
  const Problem pattern = problem_pattern(scenario);
  Report report;
  report.provenance.title = fmt::format("{}: {}", scenario.name, problem_in_words(pattern.describe()));
  report.provenance.seed = scenario.seed;
  if (scenario.mask) audit(scenario, *scenario.mask, report);
  if (scenario.layers > 1) {
    report.provenance.title += fmt::format(", {} layers", scenario.layers);
    run.add_stack({pattern, scenario.layers, Random(scenario.seed).stream("stack")}, scenario.name, report);
  } else {
    run.add_call(make_problem(scenario), {scenario.name}, report, options.progress);
    name_sample_in_title(report);
    options.progress("done", std::ssize(backends), std::ssize(backends));
  }
  run.add_findings(report);
  return report;
}

Report run_dumps(const DumpedCalls& calls, const std::vector<Backend*>& backends, const OracleFactory& make_oracle,
                 const RunOptions& options) {
  Run run(backends, {}, make_oracle, options);
  bool has_outputs = false;
  const auto run_call = [&](const DumpedCall& call, Report& report) -> std::vector<std::string> {
    run.add_call(call.saved.problem, call.label, report, calls.count() > 1 ? ignore_progress : options.progress);
    std::vector<std::string> notes;
    if (const auto remark = remark_on_bias(call.saved.problem)) notes.push_back(*remark);
    has_outputs = has_outputs || !call.saved.outputs.empty();
    if (!call.saved.outputs.empty())
      notes.emplace_back("the saved outputs were not judged: `attnparity check` does that");
    return notes;
  };
  Report report = calls.report_on(run_call, options.progress);
  if (has_outputs) report.asked.push_back({.name = "the saved outputs", .excused = true});
  run.add_findings(report);
  return report;
}

}  // namespace attnparity

#include "tools/wiring/tolerance_reports.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "framework/base/core/error.hpp"
#include "framework/base/core/words.hpp"
#include "framework/call/problem/parts.hpp"
#include "framework/call/problem/wording.hpp"
#include "framework/record/outcome.hpp"
#include "framework/runs/check/comparison.hpp"
#include "framework/runs/tolerance/finding.hpp"
#include "reference/reference.hpp"
#include "tools/wiring/lineup.hpp"
#include "tools/wiring/run.hpp"
#include "tools/wiring/stand_ins.hpp"

namespace attnparity {
namespace {

/// A built-in kernel that has the profile and takes the problem, so that the tolerance meets one real output.
std::unique_ptr<Backend> kernel_of_profile(const Profile& profile, const Problem& problem,
                                           const BackendOptions& options) {
  // With fp32 inputs, nothing is left of what sets `fused` apart from `exact`.
  const Profile sought = problem.dtype() == DType::fp32 && profile == Profile{} ? named_profile("exact") : profile;
  for (auto& backend : make_backends({"flash", "math", "eager"}, options)) {
    if (backend->profile() == sought && !backend->unsupported(problem)) return std::move(backend);
  }
  return std::make_unique<ProfiledBackend>(profile);
}

/// Of the tolerances from `first` on, which are of the parts of one call, the widest of each comparison.
void keep_widest(std::vector<Tolerance>& tolerances, Index first) {
  std::vector<Tolerance> widest;
  for (const Tolerance& next : std::span(tolerances).subspan(first)) {
    const auto known = std::ranges::find_if(
        widest, [&](const Tolerance& t) { return t.a == next.a && t.b == next.b && t.tensor == next.tensor; });
    if (known == widest.end()) {
      widest.push_back(next);
    } else if (next.atol > known->atol) {
      *known = next;
    }
  }
  tolerances.resize(first);
  std::ranges::move(widest, std::back_inserter(tolerances));
}

class Advisor {
 public:
  explicit Advisor(const ToleranceRequest& request)
      : request_(request), faults_(request.try_faults ? make_fault_backends() : Backends{}) {
    const std::vector<std::string>& names = request.backends;
    if (names.size() > 2) {
      throw InputError(fmt::format("a tolerance is for one backend or two, got {}", listed(names)));
    }
    require_named_once(names);
  }

  ToleranceOptions options() const {
    return {.pairs_only = request_.backends.size() == 2,
            .without_outputs = true,
            .faults = borrowed(faults_),
            .progress = request_.progress};
  }

  /// Those that the user named; else `saved`, if there are any; else a kernel of the profile.
  Backends backends(const Problem& problem, const std::vector<SavedOutput>& saved = {},
                    const Profile& unless_requested = {}) const {
    Backends chosen;
    for (const std::string& name : request_.backends) {
      const auto output = std::ranges::find(saved, name, &SavedOutput::backend);
      chosen.push_back(output != saved.end() ? std::make_unique<SavedBackend>(*output) : built_in(name));
    }
    if (!chosen.empty()) return chosen;
    for (const SavedOutput& output : saved) chosen.push_back(std::make_unique<SavedBackend>(output));
    if (!chosen.empty()) return chosen;
    chosen.push_back(kernel_of_profile(request_.profile.value_or(unless_requested), problem, request_.backend_options));
    return chosen;
  }

  void add_call(const Problem& problem, const Backends& backends, const CaseLabel& label, Report& report) const {
    const Comparison comparison{.case_name = label.case_name, .backends = borrowed(backends), .tolerances = options()};
    const std::vector<Cut> parts = affordable_parts(problem);
    const auto is_saved = [](const auto& backend) {
      return dynamic_cast<const SavedBackend*>(backend.get()) != nullptr;
    };
    if (parts.front() == Cut::whole(problem.shape()) || std::ranges::any_of(backends, is_saved)) {
      compare_isolated(comparison, *make_oracle(problem), label.layer, report, request_.progress);
      return;
    }
    const Index first = std::ssize(report.tolerances);
    for (const Cut& part : parts)
      compare_isolated(comparison, *make_oracle(cut_problem(problem, part)), label.layer, report, request_.progress);
    keep_widest(report.tolerances, first);
  }

 private:
  std::unique_ptr<Backend> built_in(const std::string& name) const {
    std::unique_ptr<Backend> backend = std::move(make_backends({name}, request_.backend_options).front());
    if (!request_.profile || name == reference_name) return backend;
    return std::make_unique<ProfiledBackend>(*request_.profile, std::move(backend));
  }

  const ToleranceRequest& request_;
  Backends faults_;
};

/// A tolerance needs no output, so it must not read as a sign that its backend ran.
void note_absent_backends(Report& report) {
  for (const Result& result : report.results) {
    const auto names_it = [&](const Tolerance& t) { return t.a == result.backend || t.b == result.backend; };
    if (was_judged(result) || result.tensor != Role::out || std::ranges::none_of(report.tolerances, names_it)) continue;
    note_once(fmt::format("{} did not run, so the tolerance comes from its profile, {}, alone: {}", result.backend,
                          result.profile, sentence(result.reason)),
              report);
  }
}

/// Gives the saved outputs among the report's results, from `first` on, the verdicts of `check`.
std::vector<std::string> check_saved(DumpedCall call, const DumpOptions& settings, const ToleranceRequest& request,
                                     Index first, Report& report) {
  if (!request.backends.empty()) {
    std::erase_if(call.saved.outputs,
                  [&](const auto& saved) { return !std::ranges::count(request.backends, saved.backend); });
    std::erase_if(call.unread, [](const Unread& unread) { return unread.kind == Unread::Kind::result; });
  }
  if (call.saved.outputs.empty()) return {};
  const auto is_saved = [&](const Result& result) {
    return std::ranges::count(call.saved.outputs, result.backend, &SavedOutput::backend) > 0;
  };
  report.results.erase(std::remove_if(report.results.begin() + first, report.results.end(), is_saved),
                       report.results.end());
  return check_call(call, settings, make_oracle, report);
}

/// Drops what answers other questions.
Report only_tolerances(Report report, const ToleranceRequest& request) {
  std::ranges::transform(request.backends, std::back_inserter(report.asked), named_backend);
  report.pairs.clear();
  report.amplifications.clear();
  std::erase_if(report.mask_audits, [](const CaseAudit& mask) { return mask.audit.agrees(); });
  report.findings.clear();
  if (!report.tolerances.empty()) report.findings.push_back(tolerance_finding(report));
  note_absent_backends(report);
  note_unusable_gpu(report, request.backend_options);
  return report;
}

}  // namespace

Report problem_tolerances(const Problem& problem, const ToleranceRequest& request) {
  const Advisor advisor(request);
  Report report;
  report.provenance.title = problem_in_words(problem.describe());
  advisor.add_call(problem, advisor.backends(problem, {}, default_profile(problem)), {"call"}, report);
  return only_tolerances(std::move(report), request);
}

Report scenario_tolerances(const Scenario& scenario, const ToleranceRequest& request) {
  const Advisor advisor(request);
  const Backends backends = request.backends.empty() && !request.profile
                                ? make_backends(scenario.backends, request.backend_options)
                                : advisor.backends(problem_pattern(scenario));
  const RunOptions options{
      .progress = request.progress, .tolerances = advisor.options(), .investigation = {.probed_failures = 0}};
  return only_tolerances(run_scenario(scenario, borrowed(backends), make_oracle, options), request);
}

Report dump_tolerances(std::vector<Dump> dumps, const DumpOptions& settings, const ToleranceRequest& request) {
  const Advisor advisor(request);
  CallSettings given = settings.call;
  given.profile = request.profile;
  const DumpedCalls calls(std::move(dumps), given, DumpedCalls::Needs::inputs);
  const auto advise = [&](const DumpedCall& call, Report& report) {
    const Problem& problem = call.saved.problem;
    const Index first = std::ssize(report.results);
    advisor.add_call(problem, advisor.backends(problem, call.saved.outputs, call.profile), call.label, report);
    return check_saved(call, settings, request, first, report);
  };
  return only_tolerances(calls.report_on(advise), request);
}

}  // namespace attnparity

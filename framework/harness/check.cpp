#include "framework/harness/check.hpp"

#include <fmt/format.h>

#include <utility>

#include "framework/core/error.hpp"
#include "framework/diagnosis/diagnosis.hpp"
#include "framework/dump/mask_tensor.hpp"
#include "framework/harness/comparison.hpp"
#include "framework/harness/row_sample.hpp"
#include "framework/judge/judge.hpp"

namespace attnparity {
namespace {

/// A dump does not say where its outputs were computed.
constexpr const char* dump_device = "unknown";

std::vector<std::string> dtype_notes(const SavedCall& call) {
  std::vector<std::string> notes;
  for (const SavedOutput& output : call.outputs) {
    const DType dtype = output.outputs.out.dtype();
    if (dtype == call.problem.dtype()) continue;
    notes.push_back(fmt::format("{} is {} and q is {}, so the output is allowed the coarser rounding of the two",
                                output.backend, dtype_name(dtype), dtype_name(call.problem.dtype())));
  }
  return notes;
}

/// Returns what there is to note of the call.
std::vector<std::string> check_call(const DumpedCall& call, const CheckOptions& options,
                                    const OracleFactory& make_oracle, Report& report) {
  const Problem& problem = call.saved.problem;
  const std::optional<RowSample> sample = RowSample::of(problem, make_oracle, options.sample_rows);
  const std::unique_ptr<Oracle> oracle = sample ? nullptr : make_oracle(problem);
  std::vector<BackendOutput> outs;
  bool passed = true;
  for (const auto& [backend, profile, outputs] : call.saved.outputs) {
    outs.push_back({backend, outputs.out});
    std::vector<Result> results = sample ? sample->judge(profile, outputs) : judge(*oracle, profile, outputs);
    if (!sample) diagnose(*oracle, make_oracle, profile, outputs, results);
    for (Result& result : results) {
      passed = passed && result.verdict == Verdict::pass;
      result.case_name = call.label.case_name;
      result.backend = backend;
      result.device = dump_device;
      result.layer = call.label.layer;
      report.results.push_back(std::move(result));
    }
  }
  add_pairs(outs, options.closeness, call.label.case_name, call.label.layer, Mode::isolated, report);

  std::vector<std::string> notes = dtype_notes(call.saved);
  if (const auto note = passed ? std::nullopt : finite_mask_note(problem)) notes.push_back(*note);
  return notes;
}

}  // namespace

CallSettings call_settings(const CheckOptions& options) {
  if (options.masked_at && !(*options.masked_at < 0)) {
    throw InputError(fmt::format("--masked-at must be negative, got {}", *options.masked_at));
  }
  return {.mask = options.mask,
          .causal = options.causal,
          .scale = options.scale,
          .softcap = options.softcap,
          .layout = options.layout ? std::optional(parse_layout(*options.layout)) : std::nullopt,
          .profile = options.profile,
          .out_layout = options.out_layout ? std::optional(parse_layout(*options.out_layout)) : std::nullopt,
          .dtype = options.dtype ? std::optional(parse_float_dtype(*options.dtype)) : std::nullopt,
          .mask_axes = options.mask_axes,
          .masked_at = options.masked_at};
}

Report check_calls(const DumpedCalls& calls, const CheckOptions& options, const OracleFactory& make_oracle) {
  return calls.report_on(
      [&](const DumpedCall& call, Report& report) { return check_call(call, options, make_oracle, report); },
      options.progress);
}

Report check_dumps(const std::vector<Dump>& dumps, const CheckOptions& options, const OracleFactory& make_oracle) {
  return check_calls({dumps, call_settings(options), DumpedCalls::Needs::outputs}, options, make_oracle);
}

}  // namespace attnparity

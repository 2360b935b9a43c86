#include "framework/runs/check/check_dumps.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "framework/base/core/error.hpp"
#include "framework/base/core/words.hpp"
#include "framework/record/outcome.hpp"

namespace attnparity::inline runs {
namespace {

/// One way through all the choices that a file leaves.
struct Reading {
  CallSettings settings;
  std::string flags = {};
  std::string own_flags = {};  ///< Those that settle the same choices as they were taken.
  int changes = 0;
};

/// The nearest to ours first.
std::vector<Reading> other_readings(const DumpedCall& call) {
  std::vector<Reading> readings{{call.given}};
  const auto joined = [](const std::string& a, const std::string& b) { return a.empty() ? b : a + ' ' + b; };
  for (const Choice& choice : call.saved.choices) {
    for (const Reading& earlier : std::vector(readings)) {
      for (const Choice::Other& other : choice.others) {
        readings.push_back({earlier.settings, joined(earlier.flags, other.flags),
                            joined(earlier.own_flags, choice.own_flags), earlier.changes + 1});
        other.apply(readings.back().settings);
      }
    }
  }
  readings.erase(readings.begin());
  std::ranges::stable_sort(readings, {}, &Reading::changes);
  return readings;
}

/// The results of each output under `reading`; none if the shapes do not fit it.
std::map<std::string, std::vector<Result>> results_under(const Reading& reading, const DumpedCall& call,
                                                         const DumpOptions& options, const OracleFactory& make_oracle) {
  std::map<std::string, std::vector<Result>> results;
  try {
    const SavedCall other = call.read_as(reading.settings);
    // With one key the output is V, which a kernel that computes nothing gives too.
    if (other.problem.shape().kv_len == 1) return {};
    for (const SavedOutput& output : other.outputs) {
      results[output.backend] = judge_other_reading(other.problem, output, make_oracle, options.sample_rows);
    }
  } catch (const InputError&) {
    return {};
  }
  return results;
}

/// Withdraws the failures that pass under another reading, unless something that passed rules that one out.
void try_other_readings(const DumpedCall& call, const DumpOptions& options, const OracleFactory& make_oracle,
                        Report& report) {
  for (const Reading& reading : other_readings(call)) {
    auto others = results_under(reading, call, options, make_oracle);
    const auto passes = [&](const Result& result) {
      const std::vector<Result>& own = others[result.backend];
      const auto other = std::ranges::find(own, result.tensor, &Result::tensor);
      return other != own.end() && other->verdict == Verdict::pass && own[0].verdict == Verdict::pass;
    };
    const auto is_mended = [&](const Result& result) { return is_failure(result) && passes(result); };
    const auto is_broken = [&](const Result& result) { return result.verdict == Verdict::pass && !passes(result); };
    if (std::ranges::none_of(report.results, is_mended) || std::ranges::any_of(report.results, is_broken)) continue;
    for (Result& result : report.results) {
      if (passes(result)) withdraw_failure(result, "It fits only another reading of the dump.");
    }
    report.asked.push_back(
        {Asked::Kind::reading, call.label.case_name,
         fmt::format("{} can be read in two ways, and its output fits only the other.", call.label.case_name),
         fmt::format("Give {} if that is meant, or {} if not.", reading.flags, reading.own_flags)});
    return;
  }
}

/// NaN fails whatever the mask, and so does a gradient whose output fits the call as it was read.
void withdraw_for_unapplied(const DumpedCall& call, Report& report) {
  std::vector<std::string> names;
  for (const Unread& unread : call.unread) {
    if (unread.kind != Unread::Kind::result) names.push_back(unread.name);
  }
  if (names.empty()) return;
  const auto confirms = [](const Result& result) {
    return result.tensor == Role::out && result.verdict == Verdict::pass;
  };
  for (Result& result : report.results) {
    const auto is_own = [&](const Result& other) { return other.backend == result.backend && confirms(other); };
    if (result.stats.non_finite > 0 || std::ranges::any_of(report.results, is_own)) continue;
    withdraw_failure(result, fmt::format("It does not fit the call as it was read, without {}.", listed(names)));
  }
}

}  // namespace

std::vector<std::string> check_call(const DumpedCall& call, const DumpOptions& options,
                                    const OracleFactory& make_oracle, Report& report) {
  Report part = check(call.saved.problem, call.saved.outputs, make_oracle,
                      {.sample_rows = options.sample_rows,
                       .out_dtype = options.out_dtype,
                       .closeness = options.closeness,
                       .label = call.label});
  if (std::ranges::any_of(part.results, is_failure)) try_other_readings(call, options, make_oracle, part);
  withdraw_for_unapplied(call, part);
  for (const Unread& unread : call.unread) {
    if (unread.kind == Unread::Kind::result) part.asked.push_back(call.asked(unread));
  }
  if (!call.saved.problem.dout() && call.dump.tensors.contains(call.layer.prefix + "dout")) {
    part.asked.push_back(
        {.name = "gradients, as none was read beside dout", .remedy = "Save dq, dk or dv.", .excused = true});
  }
  if (call.saved.assumed_upcast_to == DType::fp32) {
    const std::string_view dtype = dtype_name(call.saved.problem.dtype());
    part.asked.push_back({.kind = Asked::Kind::dtype,
                          .name = fmt::format("fp32's precision, as the values are all {}'s (see --dtype)", dtype),
                          .remedy = "Give --dtype fp32 if the kernel ran in that.",
                          .excused = true});
  }
  for (const Asked& item : part.asked) call.ask_once(item, report);
  std::ranges::move(part.results, std::back_inserter(report.results));
  std::ranges::move(part.pairs, std::back_inserter(report.pairs));
  return part.notes;
}

Report check_calls(const DumpedCalls& calls, const DumpOptions& options, const OracleFactory& make_oracle,
                   const Progress& progress) {
  Report report = calls.report_on(
      [&](const DumpedCall& call, Report& part) { return check_call(call, options, make_oracle, part); }, progress);
  if (const auto& twins = calls.twins()) {
    report.asked.push_back(
        {.name = fmt::format("whether {} and {} agree: they were not compared, as `attnparity diff` does", twins->first,
                             twins->second),
         .excused = true});
  }
  return report;
}

}  // namespace attnparity::inline runs

#include "framework/runs/check/check.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "framework/base/core/version.hpp"
#include "framework/call/dump/mask_tensor.hpp"
#include "framework/call/dump/upcast.hpp"
#include "framework/call/problem/edits.hpp"
#include "framework/call/problem/parts.hpp"
#include "framework/call/problem/wording.hpp"
#include "framework/call/score/fields.hpp"
#include "framework/explain/diagnosis/diagnosis.hpp"
#include "framework/judge/judge.hpp"
#include "framework/record/outcome.hpp"
#include "framework/record/sampling.hpp"
#include "framework/runs/check/comparison.hpp"
#include "framework/runs/check/live_rows.hpp"

namespace attnparity::inline runs {
namespace {

/// The outputs do not say where they were computed.
constexpr const char* unknown_device = "unknown";

/// Autocast rounds an additive mask too.
Problem as_autocast_makes_it(const Problem& problem, DType dtype) {
  ScoreTerms terms = problem.terms();
  if (terms.bias) terms.bias = terms.bias->unbroadcast().to(dtype);
  return with_terms(with_dtype(problem, dtype), terms);
}

class Check {
 public:
  Check(const Problem& problem, const OracleFactory& make_oracle, const CheckOptions& options)
      : problem_(problem), make_oracle_(make_oracle), options_(options) {}

  Report of(const std::vector<SavedOutput>& outputs, const DiagnosisOptions& diagnosis = {}) && {
    for (const SavedOutput& output : outputs) add(output, diagnosis);
    const auto& [case_name, layer] = options_.label;
    add_pairs(outs_, options_.closeness, case_name, layer, Mode::isolated, report_);
    if (overall_verdict(report_) != Verdict::pass) note_finite_mask();
    return std::move(report_);
  }

 private:
  void add(SavedOutput output, const DiagnosisOptions& diagnosis) {
    if (options_.out_dtype) restore_out_dtype(output.outputs);
    const DType dtype = output.wider_dtype.value_or(problem_.dtype());
    if (!oracles_.contains(dtype)) oracles_.emplace(dtype, make_oracle_(with_dtype(problem_, dtype)));
    Oracle& oracle = *oracles_.at(dtype);
    std::vector<Result> results =
        judge_outputs(oracle, output.profile, output.outputs, {.sample_rows = options_.sample_rows});
    const bool is_sample = results[0].has(RemarkTag::row_sample);
    ask_about_dtype(output, dtype, results);
    if (!is_sample) diagnose(oracle, make_oracle_, output.profile, output.outputs, results, diagnosis);
    if (options_.front != Front::program) remark_on_upcast(output, results);
    if (const auto remark = remark_on_bias(problem_)) {
      results[0].remarks.insert(results[0].remarks.begin(), {RemarkTag::inputs, *remark});
    }
    for (Result& result : results) {
      result.case_name = options_.label.case_name;
      result.layer = options_.label.layer;
      result.backend = output.backend;
      result.device = unknown_device;
      report_.results.push_back(std::move(result));
    }
    outs_.push_back({output.backend, stored_result(problem_, Role::out, output.outputs.out)});
  }

  /// Results are often upcast for saving.
  void restore_out_dtype(Outputs& outputs) const {
    for_each_tensor(outputs, [&](const TensorId& id, Tensor& tensor) {
      if (id == Role::lse || !is_float(tensor.dtype()) || !is_narrower(*options_.out_dtype, tensor.dtype())) return;
      tensor = converted_if_exact(tensor, *options_.out_dtype);
    });
  }

  std::string out_dtype_option(DType dtype) const {
    constexpr std::array spellings{"--out-dtype {}", "out_dtype=\"{}\"", "Extras::out_dtype = DType::{}"};
    return fmt::format(fmt::runtime(spellings[static_cast<int>(options_.front)]), dtype_name(dtype));
  }

  /// The judge allows a result the rounding of its own dtype, which a narrower one would thus earn for itself.
  void ask_about_dtype(const SavedOutput& output, DType input, std::vector<Result>& results) {
    const DType allowed = options_.out_dtype && is_narrower(*options_.out_dtype, input) ? *options_.out_dtype : input;
    std::optional<std::pair<TensorId, DType>> narrow;
    for_each_tensor(output.outputs, [&](const TensorId& id, const Tensor& tensor) {
      if (id.role() == Role::parameter &&
          !is_narrower(tensor.dtype(), parameter_named(problem_.terms(), id.name().substr(1)).dtype()))
        return;
      if (!narrow && is_narrower(tensor.dtype(), allowed)) narrow = {id, tensor.dtype()};
    });
    const DType out_dtype = output.outputs.out.dtype();
    if (out_dtype != input) {
      report_.notes.push_back(
          options_.note_prefix +
          fmt::format("{} is {} and {} {}, so the output is allowed the coarser rounding of the two.", output.backend,
                      dtype_name(out_dtype),
                      is_quantised(problem_.stored().q.dtype()) ? "a quantised q counts as" : "q is",
                      dtype_name(input)));
    }
    if (!narrow || input == DType::fp64) return;
    const auto& [tensor, dtype] = *narrow;
    const std::string name = output.backend == "out" ? tensor.name() : fmt::format("{}.{}", tensor, output.backend);
    const bool was_cast = tensor == Role::out && withdraw_if_cast(output, results);
    const std::string as_cast =
        fmt::format("If they were cast to {} first, as autocast does, give them so{}.", dtype_name(dtype),
                    options_.front == Front::python ? ", or check inside the autocast block" : "");
    report_.asked.push_back({Asked::Kind::dtype, name,
                             fmt::format("{} is {}, which is narrower than the {} of q, k and v.", name,
                                         dtype_name(dtype), dtype_name(input)),
                             was_cast ? as_cast
                                      : fmt::format("If the kernel is meant to round it so, give {}. {}",
                                                    out_dtype_option(dtype), as_cast)});
  }

  bool holds_only(const SavedOutput& output, DType dtype) const {
    const auto fits = [&](const Tensor& tensor) { return converted_if_exact(tensor, dtype).dtype() == dtype; };
    return std::ranges::all_of(std::array{problem_.q(), problem_.k(), problem_.v(), output.outputs.out}, fits);
  }

  bool withdraw_if_cast(const SavedOutput& output, std::vector<Result>& results) const {
    if (std::ranges::none_of(results, is_failure)) return false;
    const DType dtype = output.outputs.out.dtype();
    if (options_.front != Front::program && holds_only(output, dtype)) return false;  // See remark_on_upcast().
    const std::vector<Result> cast =
        judge_other_reading(as_autocast_makes_it(problem_, dtype), {output.backend, output.profile, output.outputs},
                            make_oracle_, options_.sample_rows);
    if (cast[0].verdict != Verdict::pass) return false;
    for (std::size_t i = 0; i < std::min(results.size(), cast.size()); ++i) {
      if (cast[i].verdict != Verdict::pass) continue;
      withdraw_failure(results[i], fmt::format("It fits the inputs only once they are cast to {}.", dtype_name(dtype)));
    }
    return true;
  }

  /// A file may have forced an upcast, and gets its dtype back. A tensor in memory is judged as what it is, or else a
  /// kernel that wrongly computes in 16 bits would pass; but a failure says what else it may mean.
  void remark_on_upcast(const SavedOutput& output, std::vector<Result>& results) const {
    const auto failure = std::ranges::find(results, Verdict::fail, &Result::verdict);
    if (failure == results.end() || is_16_bit_float(problem_.dtype())) return;
    for (const DType dtype : {DType::bf16, DType::fp16}) {
      if (!holds_only(output, dtype)) continue;
      const auto narrow = judge_other_reading(with_dtype(problem_, dtype), output, make_oracle_, options_.sample_rows);
      const bool passes = narrow[0].verdict == Verdict::pass && std::ranges::none_of(narrow, is_failure);
      if (passes && !options_.sample_rows) failure->remarks.clear();  // They seek another cause for its roundings.
      failure->remarks.insert(
          failure->remarks.begin(),
          {RemarkTag::inputs,
           fmt::format("The call is judged as {0}, which q is, but q, k, v and out hold only {1} values{2}. If the "
                       "kernel ran in {1}, pass those tensors themselves, without a cast such as .float().",
                       dtype_name(problem_.dtype()), dtype_name(dtype),
                       passes ? fmt::format(", and as {} it would pass", dtype_name(dtype)) : "")});
      return;
    }
  }

  void note_finite_mask() {
    const auto row = finitely_masked_row(problem_);
    if (!row) return;
    report_.notes.push_back(options_.note_prefix +
                            fmt::format("row {} sees only keys whose additive term is {} or less. A finite term hides "
                                        "no key, and rounds the scores "
                                        "away. If those keys are meant to be masked, use -inf{}.",
                                        format_dims(row->index), row->largest_term,
                                        options_.front == Front::program
                                            ? fmt::format(", or give --masked-at {}", row->largest_term)
                                            : ""));
  }

  const Problem& problem_;
  const OracleFactory& make_oracle_;
  const CheckOptions& options_;
  std::map<DType, std::unique_ptr<Oracle>> oracles_;
  std::vector<BackendOutput> outs_;
  Report report_;
};

void number_from(Index first, Result& result) {
  if (!result.stats.worst.index.empty()) result.stats.worst.index[0] += first;
  for (auto& [low, high] : result.where.batches) std::tie(low, high) = std::pair(low + first, high + first);
  if (first == 0 || result.verdict == Verdict::pass) return;
  result.remarks.push_back(
      {RemarkTag::location, fmt::format("The causes and remarks count sequences from number {}.", first)});
}

Report check_parts(const Problem& problem, const std::vector<Cut>& parts, const std::vector<SavedOutput>& outputs,
                   const OracleFactory& make_oracle, const CheckOptions& options) {
  Report report;
  std::set<std::string> keyless;
  for (const Cut& cut : parts) {
    const Problem part = cut_problem(problem, cut);
    std::vector<SavedOutput> own = outputs;
    for (SavedOutput& output : own) output.outputs = outputs_of_part(output.outputs, part, cut.batches.begin);
    CheckOptions named = options;
    named.label.case_name += fmt::format(", sequences {}-{}", cut.batches.begin, cut.batches.end - 1);
    if (std::ranges::count(live_rows(part.mask()).unbroadcast().values(), 1.0) == 0)
      keyless.insert(named.label.case_name);
    // What one part could not have shown, another may.
    Report found = Check(part, make_oracle, named).of(own, {.blind_spots = false});
    for (Result& result : found.results) number_from(cut.batches.begin, result);
    std::ranges::move(found.results, std::back_inserter(report.results));
    std::ranges::move(found.pairs, std::back_inserter(report.pairs));
    add_items_and_notes(found, report);
  }
  // In the whole call, rows that see no key would count for nothing beside others.
  const std::vector<Result> all = report.results;
  std::erase_if(report.results, [&](const Result& result) {
    const auto is_judged = [&](const Result& other) {
      return other.backend == result.backend && other.tensor == result.tensor && other.stats.elements > 0;
    };
    return keyless.contains(result.case_name) && result.verdict == Verdict::inconclusive &&
           std::ranges::any_of(all, is_judged);
  });
  return report;
}

}  // namespace

Report check(const Problem& problem, const std::vector<SavedOutput>& outputs, const OracleFactory& make_oracle,
             const CheckOptions& options) {
  const std::vector<Cut> parts = affordable_parts(problem);
  // A parameter's gradient sums over all sequences.
  const auto needs_whole = [&](const SavedOutput& output) {
    return !output.outputs.gradients.parameters.empty() || malformed(output.outputs, problem);
  };
  Report report = parts.front() != Cut::whole(problem.shape()) && std::ranges::none_of(outputs, needs_whole)
                      ? check_parts(problem, parts, outputs, make_oracle, options)
                      : Check(problem, make_oracle, options).of(outputs);
  report.provenance.version = version();
  report.provenance.title = fmt::format("{}: {}", options.label.case_name, problem_in_words(problem.describe()));
  name_sample_in_title(report);
  return report;
}

std::vector<Result> judge_other_reading(const Problem& problem, const SavedOutput& output,
                                        const OracleFactory& make_oracle, std::optional<Index> sample_rows) {
  const Problem own = with_dtype(problem, output.wider_dtype.value_or(problem.dtype()));
  const Problem forward = own.without_dout();
  std::vector<Result> first_look =
      judge_outputs(*make_oracle(forward), output.profile, {output.outputs.out}, {.sample_rows = 1});
  if (first_look[0].verdict == Verdict::fail) return first_look;
  return judge_outputs(*make_oracle(own), output.profile, output.outputs, {.sample_rows = sample_rows});
}

std::optional<std::string> remark_on_bias(const Problem& problem) {
  if (!problem.terms().bias || !holds_zeros_and_ones(*problem.terms().bias)) return std::nullopt;
  return "The additive mask holds only 0 and 1, so it hides no key, and was judged so. If 1 means visible, make it "
         "boolean.";
}

void withdraw_failure(Result& result, const std::string& reason) {
  if (result.verdict != Verdict::fail) return;
  result.verdict = Verdict::inconclusive;
  result.reason = reason;
  result.causes.clear();
  result.where = {};
  if (!result.has(RemarkTag::row_sample)) result.remarks.clear();
}

bool is_narrower(DType a, DType b) { return float_format(a).epsilon > float_format(b).epsilon; }

}  // namespace attnparity::inline runs

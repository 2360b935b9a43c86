#include "framework/model/comparison.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "framework/core/error.hpp"
#include "framework/diagnosis/diagnosis.hpp"
#include "framework/mask/audit.hpp"
#include "framework/mask/dense.hpp"
#include "framework/model/findings.hpp"
#include "framework/numeric/rounding.hpp"
#include "framework/report/outcome.hpp"

namespace attnparity {
namespace {

/// Stands for an implementation whose call the model has already made.
class CalledElsewhere : public Backend {
 public:
  explicit CalledElsewhere(ModelImplementation implementation) : implementation_(std::move(implementation)) {}

  std::string name() const override { return implementation_.name; }
  std::string device() const override { return implementation_.device; }
  Profile profile() const override { return implementation_.profile; }
  std::optional<std::string> unsupported(const Problem& /*problem*/) override { return refusal; }
  Outputs run(const Problem& /*problem*/) override { throw Unsupported(refusal); }

 private:
  static constexpr const char* refusal = "only its model can call it";
  ModelImplementation implementation_;
};

bool supersedes(const Result& later, const Result& earlier) {
  const auto rank = [](const Result& result) {
    constexpr std::array order{Verdict::pass, Verdict::unsupported, Verdict::inconclusive};
    return std::pair(std::ranges::find(order, result.verdict) - order.begin(), result.stats.budget_used);
  };
  return !is_failure(earlier) && rank(later) > rank(earlier);
}

}  // namespace

ModelComparison::ModelComparison(ModelSpec spec)
    : spec_(std::move(spec)), record_{.name = spec_.name, .layers = spec_.layers} {
  for (const ModelImplementation& implementation : spec_.implementations) {
    record_.implementations.push_back({.name = implementation.name});
  }
}

std::size_t ModelComparison::position_of(const std::string& name) const {
  const auto found = std::ranges::find(spec_.implementations, name, &ModelImplementation::name);
  if (found == spec_.implementations.end()) throw InputError(fmt::format("'{}' is not being compared", name));
  return found - spec_.implementations.begin();
}

ModelComparison::ResultKey ModelComparison::key_of(std::size_t position, const CallPlace& place,
                                                   const std::string& tensor) {
  return {place.step.has_value(), place.layer, position, tensor == "out" ? "" : tensor};
}

/// Diagnosis costs more than judging, so it is spent only on a failure that the report will keep.
std::vector<Result> ModelComparison::judged(std::size_t position, const CallPlace& place, const Attempt& attempt,
                                            Oracle& oracle) const {
  const ModelImplementation& implementation = spec_.implementations[position];
  const CaseLabel label{spec_.name + (place.step ? ", decoding" : ""), place.layer};
  std::vector<Result> results = judge_attempt(attempt, CalledElsewhere(implementation), oracle, label);
  const auto is_new_failure = [&](const Result& result) {
    const auto kept = results_.find(key_of(position, place, result.tensor));
    return is_failure(result) && (kept == results_.end() || !is_failure(kept->second));
  };
  if (attempt.outputs && std::ranges::any_of(results, is_new_failure)) {
    diagnose(oracle, spec_.make_oracle, implementation.profile, *attempt.outputs, results, {.blind_spots = false});
  }
  return results;
}

void ModelComparison::keep(std::size_t position, const CallPlace& place, Result result) {
  ImplementationRecord& record = record_.implementations[position];
  const bool is_earliest = !record.first_bad_layer || (!place.step && place.layer < *record.first_bad_layer);
  if (is_failure(result) && is_earliest) {
    record.first_bad_layer = place.layer;
    record.first_bad_step = place.step;
  }
  const auto [kept, is_first] = results_.try_emplace(key_of(position, place, result.tensor), result);
  if (!is_first && supersedes(result, kept->second)) kept->second = std::move(result);
}

Verdict ModelComparison::judge_call(const std::string& name, const CallPlace& place, const Attempt& attempt,
                                    Oracle& oracle) {
  const std::size_t position = position_of(name);
  Result result = judged(position, place, attempt, oracle).front();
  if (place.step && result.verdict != Verdict::pass) {
    result.remarks.push_back(fmt::format("This is step {} of greedy decoding.", *place.step));
  }
  const Verdict verdict = result.verdict;
  keep(position, place, std::move(result));
  return verdict;
}

void ModelComparison::judge_gradients(const std::string& name, Index layer, const Attempt& attempt, Oracle& oracle) {
  const std::size_t position = position_of(name);
  for (Result& result : judged(position, {layer}, attempt, oracle)) {
    if (attempt.outputs) {
      // The output was judged before, but a kernel may take another path when it records gradients.
      if (result.tensor != "out" || is_failure(result)) keep(position, {layer}, std::move(result));
      continue;
    }
    for (const char* tensor : {"dq", "dk", "dv"}) {
      result.tensor = tensor;
      keep(position, {layer}, result);
    }
  }
}

void ModelComparison::judge_mask(const std::string& name, const CallPlace& place, const Mask& intended,
                                 const Tensor& seen) {
  const std::size_t position = position_of(name);
  const auto kept = results_.find(key_of(position, place));
  if (kept == results_.end()) throw InputError(fmt::format("layer {} of {} was not judged", place.layer, name));
  ImplementationRecord& record = record_.implementations[position];
  ++record.masks_probed;
  const MaskComparison masks = compare_masks(mask_from_tensor(intended.shape(), seen), name, intended, "model");
  if (masks.first_disagreements.empty()) return;

  const MaskMisreading misreading{place.layer, masks.only_in_a, masks.only_in_b, masks.first_disagreements.front()};
  if (!record.mask_misreading) record.mask_misreading = misreading;
  const std::string sentence = fmt::format("It {}.", describe_misreading(misreading));
  if (is_failure(kept->second)) {
    kept->second.remarks.push_back(sentence);
    return;
  }
  Result failure = kept->second;
  failure.verdict = Verdict::fail;
  failure.reason = sentence + " These inputs hide the effect, and others would not.";
  failure.stats.budget_used = infinity;
  keep(position, place, std::move(failure));
}

void ModelComparison::add_isolated_pairs(Index layer, const std::vector<BackendOutput>& outputs) {
  add_pairs(outputs, spec_.closeness, spec_.name, layer, Mode::isolated, pairs_);
}

void ModelComparison::add_decoding(const std::string& name, Index steps) {
  record_.implementations[position_of(name)].decoding_steps = steps;
}

bool ModelComparison::always_passed(const std::string& name) const {
  return std::ranges::all_of(results_, [&](const auto& entry) {
    const Result& result = entry.second;
    return result.backend != name || result.tensor != "out" || result.verdict == Verdict::pass;
  });
}

void ModelComparison::add_divergence(const Divergence& flip, StepLogits logits, const Tensor& a, const Tensor& b) {
  if (always_passed(flip.a)) logits.passed.push_back(a);
  if (always_passed(flip.b)) logits.passed.push_back(b);
  record_.divergences.push_back(judge_flip(flip, logits));
}

Report ModelComparison::report(const Propagation& propagation) const {
  Report report = pairs_;
  for (const auto& entry : results_) report.results.push_back(entry.second);
  ModelRecord model = record_;
  propagation.add_to(report, model, spec_.closeness);
  report.findings = answer_model_questions(report, model);
  report.model = std::move(model);
  return report;
}

}  // namespace attnparity

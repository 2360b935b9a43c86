#include "framework/explain/diagnosis/diagnosis.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "framework/explain/diagnosis/backward/gradients.hpp"
#include "framework/explain/diagnosis/best_effort.hpp"
#include "framework/explain/diagnosis/blind_spots.hpp"
#include "framework/explain/diagnosis/explanation.hpp"
#include "framework/explain/diagnosis/location.hpp"
#include "framework/explain/sites/sites.hpp"

namespace attnparity::inline explain {
namespace {

void remark_on_joint_causes(Result& result) {
  result.remarks.push_back(
      {RemarkTag::joint_causes,
       "These causes hold together: with all of them, and with no fewer, the rest is rounding noise."});
}

void name_causes(Result& result, const Explanation& found) {
  std::vector<std::string> probes;
  for (const Guess& guess : found.causes) {
    result.causes.push_back({std::string(guess.hypothesis->id), guess.text});
    probes.push_back(fmt::format("for {}, {}", guess.hypothesis->id, guess.hypothesis->probe));
  }
  if (found.joint) {
    remark_on_joint_causes(result);
  } else if (probes.size() > 1) {
    result.remarks.push_back(
        {RemarkTag::rival_causes,
         fmt::format("Each of these causes fits. To tell them apart, try: {}.", fmt::join(probes, "; "))});
  }
}

/// NaN in rows that see no key is a fault of its own, whatever the other rows hold.
void add_empty_rows(Result& result, const std::vector<Index>& rows, const Shape& shape, bool rest_is_noise) {
  if (rows.empty() || names(result.causes, "empty-row-nan")) return;
  const std::string text =
      fmt::format("Rows that see no key hold NaN or infinity, not 0: {}.", describe_rows(rows, shape));
  if (!rest_is_noise && (result.causes.empty() || result.has(RemarkTag::rival_causes))) {
    result.remarks.push_back({RemarkTag::partial_cause, "Apart from that: " + text});
    return;
  }
  if (result.causes.size() == 1) remark_on_joint_causes(result);
  result.causes.push_back({"empty-row-nan", text});
}

void remark_if_short(Result& result, const Search& search) {
  if (!search.effort.was_short()) return;
  result.remarks.push_back({RemarkTag::cut_short,
                            "Rare faults and pairs of faults were not all tried, as that takes long on a call of this "
                            "size. A shorter one may name the cause."});
}

/// Its guesses refer to `search`.
Explanation diagnose_out(Result& result, Search& search) {
  const Failure& failure = search.failure;
  const std::string place = locate(result, failure.evidence(), search.symptoms);
  const std::vector<Index> empty_rows = spoilt_empty_rows(failure.evidence());
  const bool rest_is_noise = !empty_rows.empty() && search.sample_is_noise();
  Explanation found = rest_is_noise ? Explanation{} : explain_failure(search);
  name_causes(result, found);
  result.where.keys = found.keys;
  if (result.causes.empty() && !rest_is_noise) {
    remark_unexplained(result, place);
    remark_if_short(result, search);
    if (!found.resemblance.empty()) result.remarks.push_back({RemarkTag::partial_cause, found.resemblance});
  }
  add_empty_rows(result, empty_rows, failure.shape(), rest_is_noise);
  return found;
}

/// `of_out` is null where the output did not fail.
void diagnose_lse(Result& result, const Failure& failure, const Explanation* of_out) {
  const Symptoms symptoms = lse_symptoms(failure);
  const std::string place = locate(result, failure.evidence(), symptoms);
  Explanation found = of_out != nullptr ? *of_out : Explanation{};
  std::erase_if(found.causes, [](const Guess& guess) { return !guess.covers_lse; });
  std::optional<Search> search;
  if (found.causes.empty()) found = explain_lse(search.emplace(failure, symptoms), of_out);
  name_causes(result, found);
  result.where.keys = found.keys;
  if (!found.causes.empty()) return;
  remark_unexplained(result, place);
  if (search) remark_if_short(result, *search);
}

void add_causes(const Failure& failure, std::vector<Result>& results, bool with_blind_spots) {
  const auto out = std::ranges::find(results, Role::out, &Result::tensor);
  const auto lse = std::ranges::find(results, Role::lse, &Result::tensor);
  const auto has = [&](auto result, Verdict verdict) { return result != results.end() && result->verdict == verdict; };
  std::optional<Symptoms> symptoms;
  std::optional<Search> search;
  std::optional<Explanation> of_out;
  if (has(out, Verdict::fail))
    of_out = diagnose_out(*out, search.emplace(failure, symptoms.emplace(symptoms_of(failure.evidence()))));
  if (has(lse, Verdict::fail)) {
    diagnose_lse(*lse, failure, of_out ? &*of_out : nullptr);
  } else if (has(out, Verdict::pass) && with_blind_spots) {
    if (const auto remark = blind_spots(failure.problem(), failure.evidence().expectation))
      out->remarks.push_back({RemarkTag::blind_spots, *remark});
  }
  diagnose_gradients(failure, results);
}

}  // namespace

void diagnose(Oracle& oracle, const OracleFactory& make_oracle, const Profile& profile, const Outputs& outputs,
              std::vector<Result>& results, const DiagnosisOptions& options) {
  const bool failed = has_failure(results);
  const Failure failure{oracle, make_oracle, profile, outputs, options.judge};
  explain_or_remark(results, failed ? "No cause could be sought" : "What these inputs leave untested is not known",
                    [&] { add_causes(failure, results, options.blind_spots); });
  if (failed && options.rounding_sites)
    explain_or_remark(results, "No rounding site could be sought", [&] { name_rounding_sites(failure, results); });
}

}  // namespace attnparity::inline explain

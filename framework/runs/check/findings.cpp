#include "framework/runs/check/findings.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <set>

#include "framework/base/core/words.hpp"
#include "framework/judge/noise.hpp"
#include "framework/record/outcome.hpp"
#include "framework/record/sampling.hpp"
#include "framework/runs/tolerance/finding.hpp"

namespace attnparity::inline runs {
namespace {

using Names = std::vector<std::string>;

Finding finding(std::string question, const Names& sentences) {
  return {std::move(question), fmt::format("{}", fmt::join(sentences, " "))};
}

Index layer_count(const Report& report) {
  std::set<Index> layers;
  for (const Result& result : report.results) layers.insert(result.layer);
  return std::ssize(layers);
}

/// Of a call whose output was judged, such as a gradient of a kernel that has no backward pass.
bool is_unsupported_tensor(const Result& result) {
  return result.verdict == Verdict::unsupported && result.tensor != Role::out;
}

/// For each backend, the first of its results that has its worst verdict. Unsupported tensors do not count.
std::vector<Result> worst_results(const Report& report) {
  std::vector<Result> worst;
  for (const Result& result : report.results) {
    if (is_unsupported_tensor(result)) continue;
    const auto known = std::ranges::find(worst, result.backend, &Result::backend);
    if (known == worst.end()) {
      worst.push_back(result);
    } else if (severity(result.verdict) > severity(known->verdict)) {
      *known = result;
    }
  }
  return worst;
}

Names backends_with(Verdict verdict, const Report& report) {
  Names names;
  for (const Result& result : worst_results(report)) {
    if (result.verdict == verdict) names.push_back(result.backend);
  }
  return names;
}

/// What went wrong with each backend that did not pass, as one sentence; empty if all passed.
std::string exceptions(const Report& report) {
  const std::map<Verdict, std::string_view> phrases{{Verdict::fail, "is wrong by more than rounding explains"},
                                                    {Verdict::crashed, "crashed"},
                                                    {Verdict::inconclusive, "could not be judged on these inputs"},
                                                    {Verdict::unsupported, "does not support this problem"}};
  Names clauses;
  for (const Result& result : worst_results(report)) {
    if (result.verdict == Verdict::pass) continue;
    clauses.push_back(fmt::format("{} {}", result.backend, phrases.at(result.verdict)));
    if (layer_count(report) > 1) clauses.back() += fmt::format(" (first at layer {})", result.layer);
  }
  return fmt::format("{}", fmt::join(clauses, "; "));
}

/// "dk and dv of flash; dq, dk and dv of mine"; empty if there are none.
std::string unsupported_tensors(const Report& report) {
  std::map<std::string, Names> by_backend;
  for (const Result& result : report.results) {
    if (!is_unsupported_tensor(result)) continue;
    Names& tensors = by_backend[result.backend];
    if (std::ranges::count(tensors, result.tensor.name()) == 0) tensors.push_back(result.tensor.name());
  }
  Names clauses;
  for (const auto& [backend, tensors] : by_backend)
    clauses.push_back(fmt::format("{} of {}", listed(tensors), backend));
  return fmt::format("{}", fmt::join(clauses, "; "));
}

std::string within_budget(const Names& passed, const Report& report) {
  const Index layers = layer_count(report);
  return fmt::format("Against fp64 on the same inputs, {} stayed within what rounding allows{}.", listed(passed),
                     layers > 1 ? fmt::format(", over {} layers", layers) : "");
}

Finding is_it_noise(const Report& report) {
  const Names passed = backends_with(Verdict::pass, report);
  const std::string others = exceptions(report);
  const std::string unjudged = unsupported_tensors(report);
  Names sentences{unjudged.empty() ? "Yes." : "Yes, in what was judged."};
  if (!backends_with(Verdict::fail, report).empty()) {
    sentences = {fmt::format("No: {}.", others)};
  } else if (!others.empty()) {
    sentences = {passed.empty() ? fmt::format("Cannot tell: {}.", others)
                                : fmt::format("Yes for {}, but {}.", listed(passed), others)};
  }
  if (!passed.empty()) sentences.push_back(within_budget(passed, report));
  if (!unjudged.empty()) sentences.push_back(fmt::format("Unsupported, and so not judged: {}.", unjudged));
  if (is_of_a_sample(report)) sentences.emplace_back("Only a sample of the rows was judged.");
  if (std::ranges::any_of(report.results, [](const Result& result) { return result.stats.empty_rows_max_abs > 0; })) {
    sentences.emplace_back("Rows that see no key are left out, as kernels differ there by convention.");
  }
  return finding(report.pairs.empty() ? "Is the error rounding noise?" : "Is the difference rounding noise?",
                 sentences);
}

Finding do_masks_agree(const MaskAudit& audit, const Report& report) {
  const std::string question = "Do the masks agree?";
  std::set<std::string> forms;
  Index pairs = 0;
  for (const MaskComparison& comparison : audit.comparisons) {
    if (const Index differing = comparison.only_in_a + comparison.only_in_b; differing > 0) {
      return {question, fmt::format("No. The {} and the {} differ on {} of {}.", comparison.a, comparison.b,
                                    with_commas(differing), counted(comparison.pairs, "query-key pair"))};
    }
    forms.insert({"the " + comparison.a, "the " + comparison.b});
    pairs = std::max(pairs, comparison.pairs);
  }
  Names sentences{fmt::format("Yes: {} agree on all {}.", listed({forms.rbegin(), forms.rend()}),
                              counted(pairs, "query-key pair"))};
  if (!backends_with(Verdict::fail, report).empty()) {
    sentences.emplace_back("A backend that fails may still apply its mask wrongly.");
  }
  return finding(question, sentences);
}

/// The pairs of two backends in one mode, by layer.
std::vector<Pair> series(const Report& report, const Pair& like, Mode mode) {
  std::vector<Pair> pairs;
  std::ranges::copy_if(report.pairs, std::back_inserter(pairs),
                       [&](const Pair& pair) { return pair.a == like.a && pair.b == like.b && pair.mode == mode; });
  return pairs;
}

/// The first two backends that went deepest together; empty if no two went past layer 0.
std::vector<Pair> deepest_series(const Report& report) {
  const Pair* deepest = nullptr;
  for (const Pair& pair : report.pairs) {
    if (pair.mode == Mode::propagated && pair.layer > (deepest != nullptr ? deepest->layer : 0)) deepest = &pair;
  }
  return deepest != nullptr ? series(report, *deepest, Mode::propagated) : std::vector<Pair>{};
}

std::string why_it_leaves(const std::string& backend, const Report& report, const FindingContext& context) {
  if (std::ranges::count(backends_with(Verdict::fail, report), backend) > 0) return "it also fails on its own";
  const auto profile = context.profiles.find(backend);
  if (profile != context.profiles.end() && rounds_more_than_noise(profile->second)) {
    return fmt::format("its profile, {}, rounds more than the band assumes", profile->second.name);
  }
  return "no single layer fails, so look for a small systematic error";
}

std::string against_band(const Amplification& amplification, const Report& report, const FindingContext& context) {
  Names clauses;
  Names inside;
  for (const Curve& curve : amplification.curves) {
    if (curve.leaves_band_at) {
      clauses.push_back(fmt::format("{} leaves it at layer {} ({})", curve.backend, *curve.leaves_band_at,
                                    why_it_leaves(curve.backend, report, context)));
    } else if (curve.rel_l2.size() < amplification.band_high.size()) {
      clauses.push_back(fmt::format("{} stops after layer {}", curve.backend, curve.rel_l2.size() - 1));
    } else {
      inside.push_back(curve.backend);
    }
  }
  if (clauses.empty()) return "Rounding is carried from layer to layer: no curve rises above the noise band.";
  if (!inside.empty())
    clauses.push_back(fmt::format("{} never rise{} above it", listed(inside), inside.size() > 1 ? "" : "s"));
  return fmt::format("Against the noise band, {}.", fmt::join(clauses, "; "));
}

Finding what_depth_does(const Amplification& amplification, const Report& report, const FindingContext& context) {
  Names sentences{against_band(amplification, report, context)};
  bool grows = false;
  if (const std::vector<Pair> pairs = deepest_series(report); !pairs.empty()) {
    const Pair& first = pairs.front();
    const Pair& last = pairs.back();
    grows = last.mismatch.rel_l2 > first.mismatch.rel_l2;
    sentences.push_back(
        fmt::format("Each feeding its own next layer, {} and {} mismatch on {} of elements at layer {} and {} at layer "
                    "{} (atol {}, rtol {}).",
                    first.a, first.b, percentage(first.mismatch.mismatch_fraction), first.layer,
                    percentage(last.mismatch.mismatch_fraction), last.layer, last.mismatch.closeness.atol,
                    last.mismatch.closeness.rtol));
    sentences.push_back(fmt::format("Two stacks that only round, as much as a fused kernel may, give {} and {}.",
                                    percentage(context.noise_mismatch_fractions.at(first.layer)),
                                    percentage(context.noise_mismatch_fractions.at(last.layer))));
  } else {
    const Curve curve = std::ranges::max(amplification.curves, {}, [](const Curve& c) { return c.rel_l2.size(); });
    sentences.push_back(
        fmt::format("Feeding its own next layer, {} has a relative error of {:.2g} at layer 0 and {:.2g} "
                    "at layer {}.",
                    curve.backend, curve.rel_l2.front(), curve.rel_l2.back(), curve.rel_l2.size() - 1));
  }
  return finding(grows ? "Why does the difference grow with depth?" : "What does depth do to the error?", sentences);
}

bool is_alignable(const Pair& pair) { return std::set{pair.a, pair.b} == std::set<std::string>{"flash", "flex"}; }

Index identical_count(const std::vector<Pair>& pairs) {
  return std::ranges::count_if(pairs, [](const Pair& pair) { return pair.mismatch.bit_identical; });
}

std::string bits_measured(const Pair& pair, const Report& report, bool aligned) {
  const std::vector<Pair> isolated = series(report, pair, Mode::isolated);
  const Index layers = std::ssize(isolated);
  const Index differing = layers - identical_count(isolated);
  const std::string names = fmt::format("{}{} and {}", aligned ? "with --aligned, " : "", pair.a, pair.b);
  if (differing > 0) {
    return fmt::format("{}: {} give different bits on the same inputs{}.", aligned ? "No" : "Not as they are", names,
                       layers > 1 ? fmt::format(" at {} of {} layers", differing, layers) : "");
  }
  if (layers == 1) return fmt::format("Yes: {} are bit-identical on these inputs.", names);
  const bool propagated_too = identical_count(series(report, pair, Mode::propagated)) == layers;
  return fmt::format("Yes: {} are bit-identical at all {} layers, {}.", names, layers,
                     propagated_too ? "isolated and propagated" : "in isolated mode only");
}

Finding can_bits_agree(const Report& report, const FindingContext& context) {
  const auto found = std::ranges::find_if(report.pairs, is_alignable);
  const bool alignable = found != report.pairs.end();
  Names sentences{bits_measured(alignable ? *found : report.pairs.front(), report, alignable && context.aligned)};
  if (!alignable) {
    sentences.emplace_back("--aligned applies only to flash and flex, run together.");
  } else if (!context.aligned) {
    sentences.emplace_back("Run with --aligned to give both one tile size, order and arithmetic.");
  } else {
    sentences.emplace_back("This aligns our kernels only.");
    sentences.emplace_back(
        "In PyTorch it takes one kernel on both sides: kernel_options pins FlexAttention's tiles and sdpa_kernel pins "
        "SDPA's backend, but their order and arithmetic still differ, and on CUDA a dense mask does not run flash.");
  }
  return finding("Can they agree bit for bit?", sentences);
}

}  // namespace

std::vector<Finding> answer_questions(const Report& report, const FindingContext& context) {
  if (report.results.empty()) return {};
  std::vector<Finding> findings{is_it_noise(report)};
  for (const CaseAudit& audited : report.mask_audits) findings.push_back(do_masks_agree(audited.audit, report));
  for (const Amplification& amplification : report.amplifications) {
    if (!amplification.curves.empty()) findings.push_back(what_depth_does(amplification, report, context));
  }
  if (!report.tolerances.empty()) findings.push_back(tolerance_finding(report));
  if (!report.pairs.empty()) findings.push_back(can_bits_agree(report, context));
  return findings;
}

}  // namespace attnparity::inline runs

#include "framework/explain/sites/sites.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "framework/base/core/words.hpp"
#include "framework/call/problem/cut.hpp"
#include "framework/explain/diagnosis/effort.hpp"
#include "framework/explain/sites/site_search.hpp"

namespace attnparity::inline explain {
namespace {

/// The search refines 16 rows some 20 times, which on longer ones takes many times as long as the check.
constexpr Index longest_head_elems = Index{1} << 21;

bool is_bug(const Cause& cause) { return !cause.id.starts_with("low-precision-"); }

void say_so(const Profile& profile, const SiteCosts& sites, std::string_view source, std::vector<Result>& results) {
  std::vector<std::string> names;
  std::vector<std::string> parts;
  for (const auto& [name, cost] : sites) {
    names.push_back(name);
    const auto is_its = [&](const SiteInfo& info) { return name.starts_with(info.name); };
    const std::string price = cost > 1 ? fmt::format(", {:.1f} times the error", cost) : "";
    parts.push_back(fmt::format("{} (`{}`{})", std::ranges::find_if(site_infos(), is_its)->description, name, price));
  }
  const bool is_fp8_kernel = profile == Profile() && std::ranges::all_of(names, [](const std::string& name) {
                               return name.starts_with("fp8-");
                             });
  const std::string text = fmt::format("{} {}. If that is meant, {}.", source, listed(parts),
                                       is_fp8_kernel ? R"(use profile="fp8")" : how_to_add(profile.name, names));
  for (Result& result : results) {
    if (result.verdict != Verdict::fail) continue;
    result.reason = "Less precise, not wrong. " + result.reason;
    std::erase_if(result.causes, is_bug);
    if (!result.tensor.is_gradient()) result.where.keys.clear();
    std::erase_if(result.remarks, [](const Remark& remark) {
      return remark.tag == RemarkTag::unexplained || remark.tag == RemarkTag::partial_cause ||
             remark.tag == RemarkTag::rival_causes || remark.tag == RemarkTag::joint_causes ||
             remark.tag == RemarkTag::output_first;
    });
    result.remarks.insert(result.remarks.begin(), {RemarkTag::looser_profile, text, sites});
  }
}

/// A running sum cannot be replayed, as the order of its terms is not known. So its site is the evidence for its cause.
void name_gradient_sums(const Profile& added, std::vector<Result>& results) {
  for (Result& result : results) {
    if (result.verdict != Verdict::fail || !result.tensor.is_gradient() || !added.has(sums_of(result.tensor.role())))
      continue;
    result.causes.push_back({"low-precision-accumulator",
                             fmt::format("The running sum of {} is kept in 16 bits: each element's error grows with "
                                         "the partial sums that lead to it.",
                                         result.tensor)});
  }
}

/// A budget that has become too wide to judge by excuses nothing.
bool passes_with(const Failure& failure, const SiteCosts& sites, const std::vector<Result>& failed) {
  const auto results = judge_outputs(*failure.oracle.on_queries({}), with_sites(failure.profile, sites),
                                     failure.outputs, failure.options);
  return !has_failure(results) && std::ranges::all_of(results, [&](const Result& result) {
    const auto before = std::ranges::find(failed, result.tensor, &Result::tensor);
    return result.verdict == Verdict::pass || before == failed.end() || before->verdict != Verdict::fail;
  });
}

/// A small call is searched all the same where a cause of precision has been named.
bool is_too_long(const Failure& failure, const std::vector<Result>& results) {
  const Shape& shape = failure.shape();
  const std::vector<Index>& worst = results[0].stats.worst.index;
  if ((worst.empty() ? shape.kv_len : shape.keys(worst[0])) * shape.value_dim <= longest_head_elems) return false;
  return check_cycles(failure) > quick_cycles ||
         std::ranges::all_of(results, [](const Result& result) { return result.causes.empty(); });
}

/// In the head that is worst, with others of its sequence if that has few rows.
std::optional<SiteCosts> find_sites_in_part(const Failure& failure, const std::vector<Result>& results,
                                            const SiteSearchOptions& options) {
  const std::vector<Index>& worst = results[0].stats.worst.index;
  const Shape& shape = failure.shape();
  const Index group = shape.q_heads / shape.kv_heads;
  const Index wanted = ceil_div(16, shape.queries(worst[0]));
  const Index heads = wanted == 1 ? 1 : std::min(round_up(wanted, group), shape.q_heads);
  Cut cut = Cut::whole(shape);
  cut.batches = {worst[0], worst[0] + 1};
  cut.heads.begin = heads == 1 ? worst[1] : std::min(worst[1] / group * group, shape.q_heads - heads);
  cut.heads.end = cut.heads.begin + heads;
  const Problem part = cut_problem(failure.problem(), cut);
  Outputs outputs = outputs_of_part(failure.outputs, part, worst[0]);
  for_each_tensor(outputs,
                  [&](const TensorId&, Tensor& tensor) { tensor = tensor.sliced(1, cut.heads.begin, cut.heads.end); });
  return find_sites({*failure.make_oracle(part), failure.make_oracle, failure.profile, outputs, failure.options},
                    results, options);
}

/// With which the whole call passes. The search judges its call many times, so of a large one it first gets a part.
/// The whole is searched only if that, or a cause, speaks for rounding.
std::optional<SiteCosts> confirmed_sites(const Failure& failure, const std::vector<Result>& results) {
  const auto is_enough = [&](const std::optional<SiteCosts>& sites) {
    return sites && !sites->empty() && passes_with(failure, *sites, results);
  };
  const bool is_large = check_cycles(failure) > quick_cycles / 4 && !has_gradients(failure.outputs) &&
                        !results[0].stats.worst.index.empty();
  const SiteSearchOptions options{.tries_finest_accumulator =
                                      !is_large || names_cause(results, false, "low-precision-accumulator")};
  if (is_large) {
    std::optional<SiteCosts> sites = find_sites_in_part(failure, results, options);
    if (is_enough(sites)) return sites;
    if (!sites && results[0].causes.empty()) return std::nullopt;
  }
  const std::optional<SiteCosts> sites = find_sites(failure, results, options);
  return is_enough(sites) ? sites : std::nullopt;
}

}  // namespace

bool may_be_rounding(const std::vector<Result>& results) {
  return has_failure(results) && std::ranges::none_of(results, [&](const Result& result) {
           return result.stats.non_finite > 0 || (!result.causes.empty() && std::ranges::all_of(result.causes, is_bug));
         });
}

void name_rounding_sites(const Failure& failure, std::vector<Result>& results) {
  if (!may_be_rounding(results) || results[0].stats.elements == 0) return;
  // No site stands for these.
  if (names_cause(results, true, "low-precision-delta") || names_cause(results, true, "low-precision-scores")) return;
  if (is_too_long(failure, results)) {
    std::ranges::find(results, Verdict::fail, &Result::verdict)
        ->remarks.push_back(
            {RemarkTag::cut_short, fmt::format("No rounding site was sought, as that takes long on over {} keys.",
                                               with_commas(longest_head_elems / failure.shape().value_dim))});
    return;
  }
  const std::optional<SiteCosts> sites = confirmed_sites(failure, results);
  if (!sites) return;
  name_gradient_sums(with_sites(Profile(), *sites), results);
  say_so(failure.profile, *sites, "It is rounding noise for a kernel in which", results);
}

void apply_rounding_sites(const Failure& failure, const SiteCosts& sites, std::vector<Result>& results) {
  const auto lies_in_keys = [](const Result& result) {
    return !result.tensor.is_gradient() && !result.where.keys.empty();
  };
  if (std::ranges::none_of(results, lies_in_keys) && passes_with(failure, sites, results))
    say_so(failure.profile, sites, "It is rounding noise given what other cases show:", results);
}

}  // namespace attnparity::inline explain

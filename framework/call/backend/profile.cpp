#include "framework/call/backend/profile.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "framework/base/core/error.hpp"
#include "framework/base/core/names.hpp"
#include "framework/base/core/words.hpp"
#include "framework/call/problem/problem.hpp"

namespace attnparity::inline call {
namespace {

constexpr std::array<SiteInfo, site_count> sites{{
    {Site::rounded_query, "rounded-query", "Q is scaled and rounded before its product with K"},
    {Site::rounded_keys, "rounded-keys", "K is scaled and rounded, or Q and K each with the root of the scale"},
    {Site::rounded_scores, "rounded-scores", "the scores are rounded before the softmax"},
    {Site::rounded_weights, "rounded-weights", "exp(s - max) is rounded for its product with V"},
    {Site::normalised_weights, "normalised-weights", "P is rounded after it is divided by its sum"},
    {Site::underflowing_weights, "underflowing-weights",
     "P, or an eighth of it, is rounded to fp16's range, or P itself to fp8's"},
    {Site::rounded_sum, "rounded-sum", "the softmax's sum, or its reciprocal, is rounded"},
    {Site::rounded_lse, "rounded-lse", "the LSE is rounded, and weights are made from it"},
    {Site::rounded_sinks, "rounded-sinks", "sinks are applied to the rounded output, through a rounded LSE"},
    {Site::twice_rounded_output, "twice-rounded-output", "the output is rounded before it is divided or scaled too"},
    {Site::rounded_partials, "rounded-partials",
     "the output or its parts are rounded before they are merged or scaled"},
    {Site::rounded_accumulator, "rounded-accumulator", "the running output is rounded between keys", 1},
    {Site::rounded_dp, "rounded-dp", "dO V' is rounded in the backward pass"},
    {Site::rounded_dq_sums, "rounded-dq-sums", "the running dQ is rounded between blocks of keys", 32},
    {Site::rounded_dkv_sums, "rounded-dkv-sums", "the running dK and dV are rounded between blocks of queries", 32},
    {Site::approximate_exp, "approximate-exp", "exp is off by up to 1e-4"},
    {Site::approximate_tanh, "approximate-tanh", "tanh is off by up to 2^-11"},
    {Site::truncated_sums, "truncated-sums", "fp32 sums are cut towards 0, as on tensor cores", 16},
    {Site::tf32, "tf32", "fp32 operands of both products are cut or rounded to TF32"},
    {Site::rounded_dropout, "rounded-dropout", "1 / (1 - p) is rounded, and so is its product with the rounded P"},
    {Site::rounded_cache, "rounded-cache", "a quantised operand times its descale is rounded before it is used"},
    {Site::descaled_output, "descaled-output", "V's descale multiplies the rounded output, or P before it is rounded"},
    {Site::fp8_weights, "fp8-weights", "P, times 128 or more, is rounded to the type of an fp8 V"},
    {Site::fp8_sums, "fp8-sums", "products of fp8 are summed in 13 bits, and cut towards 0"},
}};

/// Sums in any order, and has only these sites.
Profile unfused(std::string name, std::initializer_list<Site> own) {
  Profile profile;
  for (const SiteInfo& info : sites) profile.set(info.site, 0);
  for (const Site site : own) profile = profile.with(site);
  profile.name = std::move(name);
  profile.keys_per_step = 1;
  return profile;
}

Profile renamed(std::string name, Profile profile) {
  profile.name = std::move(name);
  return profile;
}

Profile with_named_site(const Profile& profile, std::string_view name) {
  std::vector<std::string> known;
  for (const SiteInfo& info : sites) {
    if (name == info.name) return profile.with(info.site);
    known.emplace_back(info.name);
    if (info.default_step == 0 || !name.starts_with(fmt::format("{}-", info.name))) continue;
    const int step = to_number<int>(name.substr(info.name.size() + 1)).value_or(0);
    if (step < 1) {
      throw InputError(fmt::format("the step of {} must be a whole number from 1, got '{}'", info.name, name));
    }
    return profile.with(info.site, step);
  }
  throw InputError(unknown_name_message("rounding site", name, known));
}

}  // namespace

std::span<const SiteInfo> site_infos() { return sites; }

const SiteInfo& info_of(Site site) { return sites[static_cast<std::size_t>(site)]; }

std::string site_name(Site site, int step) {
  const SiteInfo& info = info_of(site);
  const bool is_plain = info.default_step == 0 || step == 0 || step == info.default_step;
  return is_plain ? std::string(info.name) : fmt::format("{}-{}", info.name, step);
}

Profile::Profile() {
  for (const Site site : {Site::rounded_weights, Site::approximate_exp, Site::approximate_tanh, Site::rounded_dropout,
                          Site::rounded_cache, Site::descaled_output})
    set(site, 1);
  set(Site::truncated_sums, keys_per_step);
}

Profile Profile::with(Site site, int new_step) const {
  Profile wider = *this;
  wider.name += "+" + site_name(site, new_step);
  if (new_step == 0) new_step = std::max(1, info_of(site).default_step);
  wider.set(site, has(site) ? std::min(step(site), new_step) : new_step);
  return wider;
}

bool Profile::rounds_scores() const {
  return has(Site::rounded_query) || has(Site::rounded_keys) || has(Site::rounded_scores);
}

std::string Profile::fingerprint() const {
  return fmt::format("{} {} {} {} {}", name, fmt::join(steps_, " "), keys_per_step, exp_error, tanh_error);
}

const std::vector<ProfileInfo>& builtin_profiles() {
  static const std::vector<ProfileInfo> profiles{
      {{}, "fp32 scores, P rounded to the input type, tensor-core sums (FlashAttention, FlexAttention, cuDNN)"},
      {unfused("exact", {}), "fp32 throughout, summed in any order; only the output is rounded (SDPA math)"},
      {renamed("prescaled", Profile().with(Site::rounded_query)),
       "fused, and Q x scale x log2(e) is rounded to the input type"},
      {unfused("eager", {Site::rounded_query, Site::rounded_scores, Site::normalised_weights, Site::rounded_sinks,
                         Site::rounded_dp, Site::truncated_sums, Site::rounded_dropout, Site::rounded_cache}),
       "scores rounded to the input type after each step, P normalised and then rounded (Hugging Face eager)"},
      {renamed("torch-cpu", Profile().with(Site::rounded_dq_sums, 512).with(Site::rounded_dkv_sums, 32)),
       "fused, and gradients are summed in the input type between blocks (PyTorch's flash kernel for CPUs)"},
      {renamed("fp8", Profile().with(Site::fp8_weights).with(Site::fp8_sums)),
       "fused, and both products are in fp8, with P rounded to it and sums of 13 bits (FlashAttention-3)"},
  };
  return profiles;
}

bool is_builtin_profile(std::string_view name) {
  return std::ranges::any_of(builtin_profiles(), [&](const ProfileInfo& info) { return info.profile.name == name; });
}

Profile default_profile(const Problem& problem) {
  return is_fp8(problem.stored().q.dtype()) ? named_profile("fp8") : Profile();
}

Profile with_named_sites(Profile profile, std::string_view names) {
  while (!names.empty()) {
    const std::size_t end = std::min(names.find('+', 1), names.size());
    profile = with_named_site(profile, names.substr(1, end - 1));
    names.remove_prefix(end);
  }
  return profile;
}

Profile named_profile(std::string_view name) {
  const std::string_view base = name.substr(0, name.find('+'));
  std::vector<std::string> known;
  for (const ProfileInfo& info : builtin_profiles()) {
    if (info.profile.name == base) return with_named_sites(info.profile, name.substr(base.size()));
    known.push_back(info.profile.name);
  }
  if (std::ranges::count(sites, base, &SiteInfo::name) > 0) {
    throw InputError(fmt::format("'{}' is a rounding site. Add it to a profile, as in 'fused+{}'", base, name));
  }
  throw InputError(unknown_name_message("profile", base, known));
}

std::string how_to_add(const std::string& name, std::span<const std::string> site_names) {
  Profile added = unfused("", {});
  for (const std::string& site : site_names) added = with_named_site(added, site);
  std::string suffix;
  for (const SiteInfo& info : sites)
    suffix += added.has(info.site) ? "+" + site_name(info.site, added.step(info.site)) : "";
  if (!is_builtin_profile(name.substr(0, name.find('+'))))
    return fmt::format("add \"{}\" to the profile's path", suffix);
  return fmt::format("use profile=\"{}{}\"", name, suffix);
}

bool is_named(const Profile& profile) {
  try {
    return named_profile(profile.name) == profile;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace attnparity::inline call

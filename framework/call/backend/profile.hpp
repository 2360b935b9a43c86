#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace attnparity::inline call {

/// A place where a kernel may lose precision. site_infos() describes each, in this order.
enum class Site {
  rounded_query,
  rounded_keys,
  rounded_scores,
  rounded_weights,
  normalised_weights,
  underflowing_weights,
  rounded_sum,
  rounded_lse,
  rounded_sinks,
  twice_rounded_output,
  rounded_partials,
  rounded_accumulator,
  rounded_dp,
  rounded_dq_sums,
  rounded_dkv_sums,
  approximate_exp,
  approximate_tanh,
  truncated_sums,
  tf32,
  rounded_dropout,
  rounded_cache,
  descaled_output,
  fp8_weights,
  fp8_sums,
};
inline constexpr std::size_t site_count = static_cast<std::size_t>(Site::fp8_sums) + 1;

constexpr bool is_of_backward(Site site) { return site >= Site::rounded_dp && site <= Site::rounded_dkv_sums; }

struct SiteInfo {
  Site site;
  std::string_view name;
  std::string_view description;
  /// Not 0 for a running sum: how many terms enter it with one rounding, unless the name ends in another number.
  int default_step = 0;
};
std::span<const SiteInfo> site_infos();
const SiteInfo& info_of(Site site);
/// As it is written in a profile's name.
std::string site_name(Site site, int step);

/// A set of sites, from which a kernel's error budget follows. All else is fp32, but for one rounding of each result.
/// It starts as the profile `fused`.
class Profile {
 public:
  Profile();

  bool has(Site site) const { return step(site) > 0; }
  /// 0 without the site, and 1 for one that is no running sum.
  int step(Site site) const { return steps_[static_cast<std::size_t>(site)]; }
  /// Leaves the name as it is. A step of 0 takes the site away.
  void set(Site site, int step) { steps_[static_cast<std::size_t>(site)] = step; }
  /// With that site too, and named so. A step of 0 is the site's default.
  Profile with(Site site, int step = 0) const;

  /// Whether its numbers differ from fp64's in a way that depends on the inputs alone.
  bool rounds_scores() const;
  bool rounds_weights() const { return has(Site::rounded_weights) || has(Site::normalised_weights); }
  /// All that the budget depends on, and the name.
  std::string fingerprint() const;

  bool operator==(const Profile&) const = default;

  std::string name = "fused";
  /// Keys that enter the fp32 running sum with one rounding, for 16-bit inputs. fp32 inputs always allow 1.
  int keys_per_step = 16;
  /// The relative errors of `approximate-exp` and `approximate-tanh`. The second is what PTX promises for tanh.approx.
  double exp_error = 1e-4;
  double tanh_error = 0x1p-11;
  /// What a tolerance expects of that tanh: its largest error over all inputs on sm_75, as Norbert Juffa measured it.
  double measured_tanh_error = 1.1e-5;

 private:
  std::array<int, site_count> steps_{};
};

struct ProfileInfo {
  Profile profile;
  std::string description;
};
const std::vector<ProfileInfo>& builtin_profiles();
bool is_builtin_profile(std::string_view name);

class Problem;
/// `fused`, or `fp8` where Q is fp8.
Profile default_profile(const Problem& problem);

/// A built-in profile, with any sites added: "fused+rounded-scores". Throws InputError.
Profile named_profile(std::string_view name);
/// `names` has a + before each site. Throws InputError.
Profile with_named_sites(Profile profile, std::string_view names);
/// Tells a user how to ask for the profile of that name with these sites, as in `use profile="fused+rounded-scores"`.
std::string how_to_add(const std::string& name, std::span<const std::string> site_names);
/// Whether named_profile() gives it for its name.
bool is_named(const Profile& profile);
/// As named_profile(), or with the path of a JSON file in the built-in's place. Throws InputError.
Profile load_profile(const std::string& name_or_path);

}  // namespace attnparity::inline call

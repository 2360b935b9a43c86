// A wider budget passes bugs too. So a site is named only if the errors show it: a replayed one by the error that it
// removes, and any other by its size and by its pattern over the channels.

#include "framework/explain/sites/site_search.hpp"

#include <algorithm>
#include <numeric>

#include "framework/explain/sites/error_sample.hpp"
#include "framework/explain/sites/replays.hpp"
#include "framework/judge/readings.hpp"

namespace attnparity::inline explain {
namespace {

struct Option {
  Site site;
  int step = 0;
};

using enum Site;
// Rounded partials cover an output that is rounded twice, and one output cannot tell the two apart.
constexpr auto forward_options = std::to_array<Option>({{rounded_weights},
                                                        {normalised_weights},
                                                        {underflowing_weights},
                                                        {rounded_partials},
                                                        {rounded_sum},
                                                        {rounded_sinks},
                                                        {approximate_exp},
                                                        {approximate_tanh},
                                                        {rounded_accumulator, 256},
                                                        {rounded_accumulator, 64},
                                                        {rounded_accumulator, 16},
                                                        {rounded_accumulator}});
constexpr auto backward_options = std::to_array<Option>({{rounded_weights},
                                                         {rounded_dp},
                                                         {rounded_lse},
                                                         {tf32},
                                                         {rounded_dq_sums, 512},
                                                         {rounded_dq_sums, 128},
                                                         {rounded_dq_sums},
                                                         {rounded_dq_sums, 8},
                                                         {rounded_dq_sums, 1},
                                                         {rounded_dkv_sums, 128},
                                                         {rounded_dkv_sums},
                                                         {rounded_dkv_sums, 8},
                                                         {rounded_dkv_sums, 1}});

/// As in the judge's pooled tests, a change of under a tenth is none.
constexpr double least_change = 1.1;
constexpr std::size_t most_sites = 3;
constexpr int most_trials = 8;

/// Sites that widen a budget, and the variance that they add.
struct Widening {
  std::vector<Option> options;
  std::vector<double> ratios;  ///< Of each one's variance to that without them.
  Field added;

  double ratio() const { return std::accumulate(ratios.begin(), ratios.end(), 0.0); }
  bool has(Site site) const { return std::ranges::count(options, site, &Option::site) > 0; }
  bool has_gradient_sums() const { return has(rounded_dq_sums) || has(rounded_dkv_sums); }
  bool has_finest_step() const { return std::ranges::count(options, 1, &Option::step) > 0; }
};

class SiteSearch {
 public:
  SiteSearch(const Failure& failure, const std::vector<Result>& diagnosed)
      : failure_(failure), forward_(failure, {Role::out}), diagnosed_(diagnosed) {}

  std::optional<SiteCosts> run(const SiteSearchOptions& wanted) {
    if (!wanted.tries_finest_accumulator)
      std::erase_if(forward_options_,
                    [](const Option& own) { return own.site == rounded_accumulator && own.step == 0; });
    add_options_of_call();
    if (!forward_passes(widest(forward_options_), forward_.queries())) return std::nullopt;
    choose_reading();
    if (!explain_forward()) return std::nullopt;
    // These two were replayed. They may lie in a few rows, which a sample would miss.
    for (const auto& [site, id] : {std::pair(rounded_dp, "low-precision-dp"), {rounded_lse, "low-precision-lse"}}) {
      if (names_cause(diagnosed_, true, id) && !profile().has(site)) found_[site_name(site, 0)] = 1;
    }
    if (!has_gradients(failure_.outputs)) return found_;
    std::vector<Role> failing;
    for (const Result& result : judged(profile(), failure_.outputs)) {
      if (result.verdict != Verdict::fail) continue;
      if (result.tensor.role() == Role::parameter || !result.tensor.is_gradient()) return std::nullopt;
      failing.push_back(result.tensor.role());
    }
    if (failing.empty()) return found_;
    std::vector<Option> options;
    std::ranges::copy_if(backward_options, std::back_inserter(options), [&](const Option& option) {
      const bool is_sum = option.site == rounded_dq_sums || option.site == rounded_dkv_sums;
      return !is_sum || std::ranges::count(failing, option.site, sums_of) > 0;
    });
    if (has_failure(judged(widest(options), failure_.outputs))) return std::nullopt;
    return widen({failure_, failing}, options) ? std::optional(found_) : std::nullopt;
  }

 private:
  Profile profile() const { return with_sites(failure_.profile, found_); }

  bool has_descales() const {
    return std::ranges::any_of(operand_fields, [&](const OperandField& field) {
      return (failure_.problem().stored().storage.*field.descale).has_value();
    });
  }

  /// P in fp8 is so coarse that many bugs have its size. So it must have been replayed.
  void add_options_of_call() {
    const Problem& problem = failure_.problem();
    if (problem.dropout()) forward_options_.push_back({rounded_dropout});
    if (problem.stored().storage.v_descale) forward_options_.push_back({descaled_output});
    if (names_cause(diagnosed_, false, "low-precision-weights"))
      forward_options_.insert(forward_options_.end(), {{fp8_weights}, {fp8_sums}});
  }

  Profile widest(std::span<const Option> options) const {
    Profile wide = profile();
    for (const Site site : {rounded_query, rounded_keys, rounded_scores, rounded_lse, truncated_sums, tf32})
      wide = wide.with(site);
    if (has_descales()) wide = wide.with(rounded_cache);
    for (const auto& [site, step] : options) wide = wide.with(site, step);
    return wide;
  }

  BudgetSpec spec_of(const Profile& profile) const {
    BudgetSpec spec = budget_spec(failure_.problem(), profile, failure_.options);
    spec.replay = replay_;
    return spec;
  }

  /// A replayed rounding after an approximate tanh may go either way in every score, which would excuse too much.
  std::vector<Result> judged(Profile profile, const Outputs& outputs, std::vector<Index> queries = {}) const {
    if (replay_.stored.any()) profile.set(approximate_tanh, 0);
    return judge_outputs(*failure_.oracle.on_queries(std::move(queries)), profile, outputs, failure_.options);
  }

  bool forward_passes(const Profile& profile, std::vector<Index> queries) const {
    return !has_failure(judged(profile, {failure_.outputs.out, failure_.outputs.lse}, std::move(queries)));
  }

  /// Takes the reading whose errors are least, where each site must have lowered them.
  void choose_reading() {
    const auto oracle = failure_.oracle.on_queries(forward_.queries());
    const auto nearest = [&](const std::vector<Site>& sites) {
      Profile wide = failure_.profile;
      for (const Site site : sites) wide = wide.with(site);
      return ranked_readings(*oracle, spec_of(wide), failure_.outputs).front();
    };
    replay_ = nearest({});
    const ErrorSample::Model own = forward_.model(spec_of(failure_.profile));
    double energy = mean_energy(own.errors, own.variances);
    std::vector<Site> taken;
    for (const Site site : {rounded_cache, rounded_scores, rounded_query, rounded_keys, rounded_scores}) {
      if (profile().has(site) || (site == rounded_cache && !has_descales())) continue;
      taken.push_back(site);
      BudgetSpec spec = spec_of(failure_.profile);
      spec.replay = nearest(taken);
      const double lower = spec.replay == replay_ ? energy : mean_energy(forward_.model(spec).errors, own.variances);
      if (!(lower * least_change < energy)) {
        taken.pop_back();
        continue;
      }
      found_[site_name(site, 0)] = std::sqrt(energy / lower);
      energy = lower;
      replay_ = spec.replay;
    }
    // A later site may have taken the place of an earlier one.
    const bool scales_keys = replay_.operands == ScaledOperands::both || replay_.operands == ScaledOperands::keys;
    if (scales_keys) found_.erase(site_name(rounded_query, 0));
    if (!replay_.stored.any()) found_.erase(site_name(rounded_scores, 0));
  }

  bool explain_forward() {
    // A shift of whole rows has few degrees of freedom: on 16 rows, an unrelated one halves the energy once in 1,000.
    return forward_passes(profile(), {}) || name_lse() || name_truncation() ||
           name_replayed(tf32, tf32_shifts(failure_, forward_), least_change) ||
           name_replayed(rounded_lse, lse_shifts(failure_, forward_), 2) || widen(forward_, forward_options_);
  }

  /// Takes the site if one of its shifts lowers the energy of the errors by that factor. Returns whether that is all.
  bool name_replayed(Site site, const std::vector<Field>& shifts, double factor) {
    if (shifts.empty() || profile().has(site)) return false;
    const ErrorSample::Model own = forward_.model(spec_of(profile()));
    // Cutting to TF32 shrinks a row, but so does any lost mass.
    const auto energy_of = [&](const Field& errors) {
      return mean_energy(site == tf32 ? without_gains(forward_.values(), {errors, own.variances}) : errors,
                         own.variances);
    };
    const auto lowers = [&](const Field& shift) {
      return factor * energy_of(own.errors - shift) < energy_of(own.errors);
    };
    if (std::ranges::none_of(shifts, lowers)) return false;
    found_[site_name(site, 0)] = std::sqrt(mean_energy(own.errors, own.variances));
    return forward_passes(profile(), {});
  }

  /// An LSE that was rounded to the input type shows it in its bits. Returns whether that is all.
  bool name_lse() {
    const std::optional<Tensor>& lse = failure_.outputs.lse;
    if (!lse || !is_16_bit_float(failure_.problem().dtype())) return false;
    if (lse->values() != lse->to(failure_.problem().dtype()).values()) return false;
    if (has_failure(judged(profile(), {failure_.outputs.out})) || !forward_passes(profile().with(rounded_lse), {}))
      return false;
    found_[site_name(rounded_lse, 0)] = 1;
    return true;
  }

  /// The judge allows fp32's truncation only as far as the errors have its direction. Returns whether that is all.
  bool name_truncation() {
    if (failure_.problem().dtype() != DType::fp32 || !forward_passes(profile().with(truncated_sums), {})) return false;
    const ErrorSample::Model own = forward_.model(spec_of(profile()));
    found_[site_name(truncated_sums, 0)] = std::sqrt(mean_energy(own.errors, own.variances));
    return true;
  }

  /// The sets of up to most_sites that add anything. Those whose variance is nearest to the errors' come first.
  std::vector<Widening> widenings(const ErrorSample& sample, const ErrorSample::Model& own,
                                  std::span<const Option> options) const {
    const Field& base = own.variances;
    std::vector<Widening> sets;
    for (const Option& option : options) {
      const Profile wide = profile().with(option.site, option.step);
      if (wide.step(option.site) == profile().step(option.site)) continue;
      // A first rounding of P has one size, before the division or after it.
      if (option.site == normalised_weights && !profile().rounds_weights()) continue;
      Field added = sample.model(spec_of(wide)).variances;
      for (std::size_t r = 0; r < added.size(); ++r)
        std::ranges::transform(added[r], base[r], added[r].begin(),
                               [](double a, double b) { return std::max(0.0, a - b); });
      const double ratio = mean_ratio(added, base);
      if (!(1 + ratio > least_change)) continue;
      for (std::size_t i = 0, count = sets.size(); i < count; ++i) {
        if (sets[i].options.size() == most_sites || sets[i].has(option.site)) continue;
        Widening both{sets[i].options, sets[i].ratios, sets[i].added + added};
        both.options.push_back(option);
        both.ratios.push_back(ratio);
        sets.push_back(std::move(both));
      }
      sets.push_back({{option}, {ratio}, added});
    }
    // A row's variance varies by a factor of 2 with its mantissas, so a further site must fit better than that.
    const double excess = std::max(least_change, mean_energy(own.errors, base)) - 1;
    std::ranges::stable_sort(sets, {}, [&](const Widening& set) {
      return std::abs(std::log2(set.ratio() / excess)) + 2 * static_cast<double>(set.options.size());
    });
    return sets;
  }

  bool is_shown(const Widening& set, const SiteEvidence& evidence) const {
    if (set.has(fp8_weights)) return true;  // It was replayed.
    // Behind an output that passes, these have been replayed, and did not fit.
    if ((set.has(rounded_dp) || set.has(rounded_lse)) && diagnosed_[0].verdict == Verdict::pass) return false;
    // A factor on whole rows is also what lost mass gives, but that has one sign.
    const bool scales_rows = set.has(rounded_sum) || set.has(rounded_lse) || set.has(rounded_sinks);
    if ((scales_rows || set.has(rounded_partials)) && !evidence.is_two_sided) return false;
    if (set.has(rounded_partials) && evidence.is_gain && !scales_rows) return false;
    // Some step gives an accumulator any size, so its size shows nothing.
    const bool is_plain = evidence.has_pattern && evidence.has_size;
    if (set.has(rounded_accumulator))
      return (is_plain && !evidence.is_gain) || names_cause(diagnosed_, false, "low-precision-accumulator");
    // A wrong factor grows with the gradient too, but has one sign.
    if (set.has_gradient_sums()) return is_plain && evidence.is_two_sided;
    return evidence.has_pattern || (evidence.has_size && !evidence.lacks_pattern && !evidence.is_shared);
  }

  bool widen(const ErrorSample& sample, std::span<const Option> options) {
    const ErrorSample::Model base = sample.model(spec_of(profile()));
    const Field of_weights = sample.weight_pattern(spec_of(Profile()));
    int trials = 0;
    for (const Widening& set : widenings(sample, base, options)) {
      // The judge allows about twice the typical variance. A step that needs that would fail on a longer call.
      const double most_energy = set.has_gradient_sums() && !set.has_finest_step() ? least_change : 2;
      if (mean_energy(base.errors, base.variances + set.added) > most_energy) continue;
      const SiteEvidence evidence = weigh_site(sample.values(), base, set.added, of_weights);
      if (!is_shown(set, evidence)) continue;
      SiteCosts sites = found_;
      for (std::size_t i = 0; i < set.options.size(); ++i)
        sites[site_name(set.options[i].site, set.options[i].step)] = std::sqrt(1 + evidence.share * set.ratios[i]);
      const Profile wide = with_sites(failure_.profile, sites);
      if (&sample == &forward_ ? forward_passes(wide, {}) : !has_failure(judged(wide, failure_.outputs))) {
        found_ = sites;
        return true;
      }
      if (++trials == most_trials) break;
    }
    return false;
  }

  const Failure& failure_;
  ErrorSample forward_;
  const std::vector<Result>& diagnosed_;
  std::vector<Option> forward_options_{forward_options.begin(), forward_options.end()};
  Replay replay_;
  SiteCosts found_;
};

}  // namespace

bool has_gradients(const Outputs& outputs) {
  bool found = false;
  for_each_tensor(outputs, [&](const TensorId& id, const Tensor&) { found = found || id.is_gradient(); });
  return found;
}

bool names_cause(const std::vector<Result>& results, bool of_gradient, std::string_view id) {
  return std::ranges::any_of(results, [&](const Result& result) {
    return result.tensor.is_gradient() == of_gradient && names(result.causes, id);
  });
}

Profile with_sites(Profile profile, const SiteCosts& sites) {
  for (const auto& [name, cost] : sites) profile = with_named_sites(profile, "+" + name);
  return profile;
}

std::optional<SiteCosts> find_sites(const Failure& failure, const std::vector<Result>& diagnosed,
                                    const SiteSearchOptions& options) {
  return SiteSearch(failure, diagnosed).run(options);
}

}  // namespace attnparity::inline explain

#include "framework/runs/gate/call_traits.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "framework/call/mask/bands.hpp"
#include "framework/call/mask/live_queries.hpp"
#include "framework/call/problem/edits.hpp"
#include "framework/call/problem/wording.hpp"

namespace attnparity::inline runs {
namespace {

Axis either_or(const std::string& name, const std::string& without, const std::string& with) {
  return {.name = name, .noun = name, .kinds = {{"no", without}, {"yes", with}}, .unplain = with};
}

Axis order_of(const std::string& name, const std::string& left, const std::string& right) {
  const auto words = [&](const char* sign) { return fmt::format("{} {} {}", left, sign, right); };
  return {.name = name,
          .noun = name,
          .kinds = {{"equal", words("=")}, {"less", words("<")}, {"greater", words(">")}},
          .unplain = words("!=")};
}

Level order(Index left, Index right) { return left == right ? "equal" : left < right ? "less" : "greater"; }
Level yes_if(bool holds) { return holds ? "yes" : "no"; }

struct MaskFacts {
  bool hides = false;
  bool has_empty_row = false;
  bool starts_late = false;
  bool varies_by_batch = false;
  bool varies_by_query = false;  ///< As far as the first keys show.
};

void add_tile_row(MaskFacts& facts, const Mask& mask, Index b, Index h, Index q_tile) {
  const std::vector<bool> live = live_queries(mask, b, h, q_tile);
  const TileBits first = mask.bitmap(mask.region(b, h, q_tile, 0));
  for (Index i = 0; i < std::min(std::ssize(live), mask.shape().queries(b) - q_tile * mask_tile); ++i) {
    facts.has_empty_row |= !live[i];
    facts.starts_late |= live[i] && first.rows[i][0] == 0;
    facts.varies_by_query |= first.rows[i] != first.rows[0];
  }
  TileBits unused;
  for (Index kv_tile = 0; kv_tile < mask.kv_tiles() && !facts.hides; ++kv_tile) {
    facts.hides = mask.tile(b, h, q_tile, kv_tile, unused) != Coverage::full;
  }
}

MaskFacts facts_of(const Problem& problem) {
  const Mask& mask = problem.mask();
  MaskFacts facts{.varies_by_batch = problem.stated_mask() && problem.stated_mask()->distinct_batches() > 1};
  for (Index b = 0; b < mask.distinct_batches(); ++b) {
    for (Index h = 0; h < mask.distinct_heads(); ++h) {
      for (Index q_tile = 0; q_tile < mask.q_tiles(); ++q_tile) add_tile_row(facts, mask, b, h, q_tile);
    }
  }
  // Padding is no part of the mask, and each sequence's own diagonal makes no other mask.
  for (const auto& [alignment, window] : problem.shape().lengths ? bands_of(mask) : std::vector<call::Band>{}) {
    facts.varies_by_batch = false;
    if (window.left < 0 && window.right < 0) facts.hides = false;
  }
  return facts;
}

/// To one digit, so that it does not follow every change of the inputs. One that is `ordinary` has no level.
void add_extreme(Traits& traits, const std::string& axis, double size, double ordinary) {
  if (size < ordinary) return;
  const double unit = std::pow(10.0, std::floor(std::log10(size)));
  traits[axis] = static_cast<Index>(std::min(std::round(size / unit) * unit, 1e18));
}

}  // namespace

const std::vector<Axis>& call_axes() {
  static const std::vector<Axis> axes{
      order_of("lengths", "Lq", "Lk"),
      order_of("dims", "value size", "head size"),
      either_or("hidden_pairs", "no key hidden", "a mask that hides keys"),
      either_or("empty_rows", "a key for every row", "a row that sees no key"),
      either_or("late_rows", "rows that see an early key", "a row that sees none of the first 64 keys"),
      either_or("mask_by_batch", "one mask for the batch", "a mask that differs along the batch"),
      either_or("mask_by_query", "one mask for all queries", "a mask that differs by query"),
      either_or("additive", "nothing added to the scores", "a bias or ALiBi"),
      either_or("mask_or_bias", "no mask and no bias", "a mask or a bias"),
      either_or("by_head", "one mask for all heads", "a mask or bias that differs by head"),
      either_or("strides", "contiguous inputs", "inputs that are not contiguous"),
      {.name = "heads", .noun = "heads"},
      {.name = "batch_heads", .noun = "batch x heads"},
      {.name = "high_logit", .noun = "logits of about {} or more", .is_of_data = true},
      {.name = "low_logit", .noun = "a row whose logits are all about -{} or less", .is_of_data = true},
      {.name = "far_logit", .noun = "logits of about {} or more, of either sign", .is_of_data = true},
  };
  return axes;
}

Traits with_call_traits(Traits traits, Oracle& oracle) {
  const Problem& problem = oracle.problem();
  const Shape& shape = problem.shape();
  const MaskFacts mask = facts_of(problem);
  const bool is_additive = problem.terms().bias || problem.terms().alibi_slopes;
  traits.insert({{"lengths", order(shape.q_len, shape.kv_len)},
                 {"dims", order(shape.value_dim, shape.head_dim)},
                 {"hidden_pairs", yes_if(mask.hides)},
                 {"empty_rows", yes_if(mask.has_empty_row)},
                 {"late_rows", yes_if(mask.starts_late)},
                 {"mask_by_batch", yes_if(mask.varies_by_batch)},
                 {"mask_by_query", yes_if(mask.varies_by_query)},
                 {"additive", yes_if(is_additive)},
                 {"mask_or_bias", yes_if(is_additive || mask.hides)},
                 {"by_head", yes_if(shape.q_heads > 1 && (is_additive || problem.mask().distinct_heads() > 1))},
                 {"strides", yes_if(!is_contiguous(problem))},
                 {"heads", shape.q_heads},
                 {"batch_heads", shape.batch * shape.q_heads}});
  // An LSE lies at most log(Lk) above its row's largest logit.
  double high = 0;
  double low = 0;
  for (const double lse : oracle.exact().lse->values()) {
    if (!std::isfinite(lse)) continue;
    high = std::max(high, lse);
    low = std::min(low, lse);
  }
  // The LSE of unit-normal logits lies between these.
  constexpr double lowest = -5;
  constexpr double highest = 20;
  add_extreme(traits, "high_logit", high, highest);
  add_extreme(traits, "low_logit", -low, -lowest);
  add_extreme(traits, "far_logit", std::max(high, -low), highest);
  return traits;
}

Shape shape_of(const Traits& traits) {
  const auto size = [&](const char* axis) { return size_on(traits, axis); };
  return {size("batch"),    size("kv_heads") * size("group"),
          size("kv_heads"), size("q_len"),
          size("kv_len"),   size("head_dim"),
          size("value_dim")};
}

std::string describe_case(const Traits& traits, const std::vector<Axis>& axes) {
  std::vector parts{problem_in_words(level_text(traits.at("dtype")), shape_of(traits))};
  for (const Axis& axis : axes) {
    if (axis.is_size() || axis.name == "dtype" || traits.at(axis.name) == axis.plain()) continue;
    const auto kind = std::ranges::find(axis.kinds, level_text(traits.at(axis.name)), &Axis::Kind::name);
    parts.push_back(kind == axis.kinds.end() ? axis.unplain : kind->words);
    if (axis.name == "mask" && traits.contains("window"))
      parts.back() += fmt::format(" of {}", size_on(traits, "window"));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace attnparity::inline runs

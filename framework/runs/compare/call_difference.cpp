#include "framework/runs/compare/call_difference.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "framework/base/core/words.hpp"
#include "framework/base/numeric/rounding.hpp"
#include "framework/call/dump/sequences.hpp"
#include "framework/call/mask/audit.hpp"
#include "framework/call/score/program.hpp"
#include "framework/record/layer_name.hpp"
#include "framework/runs/compare/same_sequences.hpp"
#include "framework/runs/compare/stated_storage.hpp"

namespace attnparity::inline runs {
namespace {

constexpr Index sampled_rows = 8;

/// The squares of differences, and of the first side's values.
struct Squares {
  double error = 0;
  double size = 0;

  void add(std::span<const double> a, std::span<const double> b) {
    for (std::size_t i = 0; i < a.size(); ++i) {
      if (a[i] == b[i] && std::isinf(a[i])) continue;
      error += (a[i] - b[i]) * (a[i] - b[i]);
      size += a[i] * a[i];
    }
  }
  double distance() const { return std::isnan(error) ? infinity : std::sqrt(relative(error, size)); }
};

/// With as many keys as the other's, so that a difference in their lengths is one of their masks.
Mask mask_beside(const Problem& problem, const Problem& other) {
  MaskShape shape = problem.shape().mask_shape();
  if (!shape.lengths || shape.kv_len >= other.shape().kv_len) return effective_mask(problem);
  shape.kv_len = other.shape().kv_len;
  std::vector<Origin> origins(shape.batch);
  for (Index b = 0; b < shape.batch; ++b) origins[b].batch = b;
  return mask_of_sequences(shape, effective_mask(problem), origins);
}

class CallPair {
 public:
  CallPair(const TracedCall& a, const TracedCall& b) : first(without_padding(a, b)), second(without_padding(b, a)) {}
  CallPair(const CallPair&) = delete;
  CallPair& operator=(const CallPair&) = delete;

  const TracedCall first;
  const TracedCall second;

  bool have_same_keys() const { return mask_a_.shape().kv_len == mask_b_.shape().kv_len; }
  bool first_sees(Index b, Index h, Index i, Index j) const { return mask_a_.visible(b, h, i, j); }

  bool have_same_rows() const { return bit_identical(rows_a_, rows_b_); }

  MaskComparison masks(bool on_shared_rows) const {
    if (!have_same_keys()) return {};
    if (!on_shared_rows) return compare_masks(mask_a_, "", mask_b_, "");
    return compare_masks(on_rows(mask_a_, rows_b_), "", on_rows(mask_b_, rows_a_), "");
  }

  /// Of tensors with a row for each query.
  double by_query(const Tensor& x, const Tensor& y) const {
    return over_rows(x, y, [&](Index b, Index h, Index i) { return is_live(b, h, i); });
  }

  /// Infinite if their queries see no slot in common.
  double by_key(const Tensor& x, const Tensor& y) const {
    bool is_any_shared = false;
    const double distance = over_rows(x, y, [&](Index b, Index h, Index j) {
      const Index queries = a_.shape().q_len;
      for (Index i = queries - 1, own = std::min(j, i); i >= 0; --i) {  // A key's own query is the likeliest to see it.
        if (sees(b, h, i == queries - 1 ? own : i == own ? queries - 1 : i, j)) return is_any_shared = true;
      }
      return false;
    });
    return is_any_shared || magnitude(rows_a_) == 0 ? distance : infinity;
  }

  /// Of two tensors with a row for each key. Errors that are independent give about what `by_key` does.
  double by_sum(const Tensor& x, const Tensor& y) const {
    if (x.size(3) != y.size(3)) return infinity;
    const Shape& shape = a_.shape();
    Squares squares;
    std::vector<double> row(x.size(3));
    for (Index head = 0; head < shape.batch * shape.q_heads; ++head) {
      std::vector<double> sum(row.size());
      const auto add = [&, b = head / shape.q_heads, h = head % shape.q_heads](const Tensor& own, const Mask& mask,
                                                                               double sign) {
        for (Index j = 0; j < own.size(2); ++j) {
          if (!mask.visible(b, h, std::max<Index>(shape.queries(b) - 1, 0), j)) continue;
          own.read({b, h / (shape.q_heads / own.size(1)), j}, row);
          std::ranges::transform(sum, row, sum.begin(),
                                 [&](double so_far, double value) { return so_far + sign * value; });
          squares.size += std::inner_product(row.begin(), row.end(), row.begin(), 0.0) / 2;
        }
      };
      add(x, mask_a_, 1);
      add(y, mask_b_, -1);
      squares.error += std::inner_product(sum.begin(), sum.end(), sum.begin(), 0.0);
    }
    return squares.distance();
  }

  /// With `only_added`, of what the steps after the softcap make of a constant score.
  double scores(bool only_added) const {
    const Shape& shape = a_.shape();
    Squares squares;
    for (Index head = 0; head < shape.batch * shape.q_heads; ++head) {
      const Index b = head / shape.q_heads;
      for (Index i = shape.queries(b) - 1; i >= 0; i -= ceil_div(shape.queries(b), sampled_rows)) {
        const Index h = head % shape.q_heads;
        const std::vector<double> own = centred_scores(a_, b, h, i, only_added);
        squares.add(own, centred_scores(b_, b, h, i, only_added));
        squares.size +=
            static_cast<double>(own.size());  // An error far below 1 changes no weight, however flat the row.
      }
    }
    return squares.distance();
  }

 private:
  bool is_live(Index b, Index h, Index i) const { return rows_a_.at({b, h, i}) != 0 && rows_b_.at({b, h, i}) != 0; }
  bool sees(Index b, Index h, Index i, Index j) const {
    return is_live(b, h, i) && mask_a_.visible(b, h, i, j) && mask_b_.visible(b, h, i, j);
  }

  double over_rows(const Tensor& x, const Tensor& y, const std::function<bool(Index, Index, Index)>& counts) const {
    if (x.size(3) != y.size(3)) return infinity;
    const Index heads = a_.shape().q_heads;
    std::vector<double> xs(x.size(3));
    std::vector<double> ys(x.size(3));
    Squares squares;
    for (Index head = 0; head < x.size(0) * heads; ++head) {
      for (Index i = 0, b = head / heads, h = head % heads; i < std::min(x.size(2), y.size(2)); ++i) {
        if (!counts(b, h, i)) continue;
        x.read({b, h / (heads / x.size(1)), i}, xs);
        y.read({b, h / (heads / y.size(1)), i}, ys);
        squares.add(xs, ys);
      }
    }
    return squares.distance();
  }

  /// Of the keys that the row sees in both calls.
  std::vector<double> centred_scores(const Problem& problem, Index b, Index h, Index i, bool only_added) const {
    const Shape& shape = problem.shape();
    std::vector<double> query(shape.head_dim);
    std::vector<double> key(shape.head_dim);
    std::vector<double> scores(shape.kv_len, -infinity);
    std::vector<Index> seen;
    problem.q().read({b, h, i}, query);
    for (Index j = 0; j < std::min(a_.shape().kv_len, b_.shape().kv_len); ++j) {
      if (!sees(b, h, i, j)) continue;
      seen.push_back(j);
      problem.k().read({b, shape.kv_head(h), j}, key);
      scores[j] = only_added ? 1 : problem.scale() * std::inner_product(query.begin(), query.end(), key.begin(), 0.0);
    }
    ScoreProgram(problem).after(only_added ? softcap_step : scale_step).modify(b, h, i, scores);
    std::vector<double> kept(seen.size());
    std::ranges::transform(seen, kept.begin(), [&](Index j) { return std::max(scores[j], hiding_bias); });
    const double mean = std::accumulate(kept.begin(), kept.end(), 0.0) / static_cast<double>(kept.size());
    for (double& score : kept) score -= mean;
    return kept;
  }

  const Problem& a_ = first.problem;
  const Problem& b_ = second.problem;
  Mask mask_a_ = mask_beside(a_, b_);
  Mask mask_b_ = mask_beside(b_, a_);
  Tensor rows_a_ = live_rows(mask_a_);
  Tensor rows_b_ = live_rows(mask_b_);
};

using Names = std::array<std::string, 2>;

std::string describe_masks(const MaskComparison& masks, const CallPair& pair, const Names& names) {
  const auto [b, h, i, j] = masks.first_disagreements.front();
  return fmt::format("the masks differ in {}. Row {} also sees key {} in {} (sequence {}, head {})",
                     counted(masks.only_in_a + masks.only_in_b, "pair"), i, j,
                     names[pair.first_sees(b, h, i, j) ? 0 : 1], b, h);
}

/// Both may have been typed to fp32's precision.
bool numbers_differ(std::optional<double> a, std::optional<double> b) {
  return a && b ? std::abs(*a - *b) > fp32_format.epsilon * std::abs(*a) : a != b;
}

std::string describe_numbers(const char* noun, std::optional<double> a, std::optional<double> b, const Names& names) {
  const auto text = [](std::optional<double> x) { return x ? fmt::format("{:.8g}", *x) : "none"; };
  return fmt::format("the {} is {} in {} and {} in {}", noun, text(a), names[0], text(b), names[1]);
}

bool sinks_differ(const ScoreTerms& a, const ScoreTerms& b, double limit) {
  if (!a.sinks || !b.sinks) return a.sinks.has_value() != b.sinks.has_value();
  return distance(*a.sinks, *b.sinks) > limit * magnitude(*a.sinks);
}

/// The first of them that differs, and the words for all three.
std::pair<std::string, std::string> describe_inputs(const CallDistances& got, const CallDistances& limits) {
  const bool is_reordered = got.scores <= limits.scores && got.q > limits.q && got.k > limits.k;
  std::vector<std::string> agreeing;
  std::vector<std::string> differing;
  std::vector<std::string> figures;
  for (const auto& [name, member] :
       {std::pair{"Q", &CallDistances::q}, {"K", &CallDistances::k}, {"V", &CallDistances::v}}) {
    if (is_reordered && member != &CallDistances::v) continue;
    (got.*member > limits.*member ? differing : agreeing).emplace_back(name);
    if (got.*member > limits.*member) figures.push_back(fmt::format("{:.2g}", got.*member));
  }
  if (is_reordered) agreeing.emplace_back("the scores");
  const std::string same =
      agreeing.empty() ? ""
                       : fmt::format("{} agree{}; ", listed(agreeing), agreeing.size() > 1 || is_reordered ? "" : "s");
  if (differing.empty()) return {"out", fmt::format("{}the output differs, by {:.2g} (relative L2)", same, got.out)};
  return {lower_case(differing.front()), fmt::format("{}{} differ{}, by {} (relative L2)", same, listed(differing),
                                                     differing.size() > 1 ? "" : "s", listed(figures))};
}

std::pair<std::string, std::string> first_cause(const TracedCall& a, const TracedCall& b, const Names& names,
                                                const CallDistances& limits) {
  const CallPair pair(a, b);
  for (const bool on_shared_rows : {true, false}) {
    const MaskComparison masks = pair.masks(on_shared_rows);
    if (!masks.first_disagreements.empty()) return {"mask", describe_masks(masks, pair, names)};
  }
  if (const auto stated = stated_storage_difference(pair.first.problem, pair.second.problem)) return *stated;
  const ScoreTerms& x = a.problem.terms();
  const ScoreTerms& y = b.problem.terms();
  const CallDistances got = measure_calls(a, b);
  const bool is_folded = got.scores <= limits.scores && (got.q > limits.q || got.k > limits.k);
  if (numbers_differ(x.scale, y.scale) && !is_folded)
    return {"scale", describe_numbers("scale", x.scale, y.scale, names)};
  if (numbers_differ(x.softcap, y.softcap))
    return {"softcap", describe_numbers("softcap", x.softcap, y.softcap, names)};
  if (pair.scores(true) > limits.scores) return {"bias", "what a bias or a score_mod does to the scores differs"};
  if (sinks_differ(x, y, limits.scores)) return {"bias", "the sinks differ"};
  auto inputs = describe_inputs(got, limits);
  if (inputs.first != "out" || pair.have_same_keys()) return inputs;
  return {"k", fmt::format("{} has {} and {} has {}", names[0], counted(a.problem.shape().kv_len, "key"), names[1],
                           b.problem.shape().kv_len)};
}

}  // namespace

CallDistances measure_calls(const TracedCall& a, const TracedCall& b) {
  const CallPair pair(a, b);
  const Problem& x = pair.first.problem;
  const Problem& y = pair.second.problem;
  return {.q = pair.by_query(x.q(), y.q()),
          .k = pair.by_key(x.k(), y.k()),
          .v = pair.by_key(x.v(), y.v()),
          .scores = pair.scores(false),
          .out = pair.by_query(pair.first.out, pair.second.out),
          .key_sums = std::max(pair.by_sum(x.k(), y.k()), pair.by_sum(x.v(), y.v())),
          .masks_differ = !pair.masks(true).first_disagreements.empty(),
          .rows_differ = !pair.have_same_rows(),
          .storage_differs = stated_storage_difference(x, y).has_value()};
}

bool have_other_masks(const TracedCall& a, const TracedCall& b) {
  return !CallPair(a, b).masks(true).first_disagreements.empty();
}

bool state_other_scores(const Problem& a, const Problem& b, double roundoff) {
  const auto size = [](const Problem& call) {
    return magnitude(call.q()) * magnitude(call.k()) / std::sqrt(static_cast<double>(call.k().numel()));
  };
  const double stated = std::abs(std::log(b.scale() / a.scale()));
  if (stated > roundoff && std::abs(std::log(b.scale() * size(b) / (a.scale() * size(a)))) > stated / 2) return true;
  return a.terms().softcap && b.terms().softcap && numbers_differ(a.terms().softcap, b.terms().softcap);
}

Difference name_difference(const TracedCall& a, const TracedCall& b, const Names& names, const CallDistances& limits) {
  const auto [tensor, words] = first_cause(a, b, names, limits);
  return {{a.layer, tensor}, fmt::format("At {}, {}.", layer_name(a.layer, a.name.empty() ? b.name : a.name), words)};
}

}  // namespace attnparity::inline runs

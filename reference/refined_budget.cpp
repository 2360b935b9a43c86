#include "reference/refined_budget.hpp"

#include <bit>
#include <numeric>
#include <utility>

#include "framework/base/core/random.hpp"
#include "reference/fp32_sums.hpp"
#include "reference/jumps.hpp"
#include "reference/stored_sums.hpp"
#include "reference/strip.hpp"
#include "reference/weight_rounding.hpp"

namespace attnparity {
namespace {

class RowRefiner {
 public:
  RowRefiner(const Problem& problem, const NoiseModel& model, const PackedHead& head, const RowRange& range)
      : problem_(problem), model_(model), head_(head), origin_(head.values.channels()) {
    const std::vector<double> products = start(range, 0);
    softmax_ = strip_.weigh(0);
    scale_ = strip_.row_scale(0);
    p_.resize(products.size());
    vector_math::scale(strip_.cells(0), softmax_.normaliser, p_);
    p2_ = std::inner_product(p_.begin(), p_.end(), p_.begin(), 0.0);
    strip_.attend();
    out_.assign(strip_.out(0).begin(), strip_.out(0).end());
    collect_keys(range, products);
  }

  RefinedRow refine() const {
    const RowKeys keys{std::span(keys_).first(keys_.size() - (softmax_.sink_p > 0 ? 1 : 0)), out_, scale_, softmax_.lse,
                       softmax_.normaliser};
    const std::vector<KeyTerm> weights = terms_of(keys.keys, [](const RowKey& key) { return std::pair(key.p, 0.0); });
    const Sums plain(weights, origin_);
    const Sums centred(weights, out_);
    const WeightRounding rounding = sample_weight_rounding(model_, keys, {strip_, head_.values, p_});
    const Channels stored_noise = sample_stored_sums(model_, keys);
    const AlikeSums alike = alike_sums(model_, keys, weights, plain, centred);
    const Channels merged = merge_errors(keys);
    const Channels signs = sign_sums();
    const Channels logit_squares = logit_noise();
    const Channels exp_squares = exp_noise();
    const Channels flips = Sums(moved_by(&RowKey::flip, [](const RowKey&) { return 0.0; }), out_).magnitudes;
    const StoredErrors stored(model_, scale_);
    const SumErrors summed(model_, scale_);
    const double u = model_.weight_roundoff;
    RefinedRow row;
    add_approximation(row);
    for (Index i = 0; i < problem_.shape().value_dim; ++i) {
      const ValueSums values{plain.magnitudes[i], plain.squares[i], plain.reach[i], std::abs(signs[i])};
      const double independent = model_.weight_roundings * u * u / 3 * std::max(plain.squares[i], centred.squares[i]);
      const double approximated = row.approximation.empty() ? 0 : row.approximation[i];
      // Beside the worst case of a few large weights, many small ones still average out.
      const double small_reach = model_.z * std::sqrt(rounding.small_variance[i]);
      row.small_sigma.push_back(small_reach < rounding.small_worst_case[i] ? small_reach / model_.z : 0);
      const ElementBudget budget = element_budget(
          model_,
          {.weights_variance = std::max(independent + rounding.small_variance[i], rounding.sampled_variance[i]),
           .weights_worst_case = model_.weight_roundings * u * std::max(plain.magnitudes[i], centred.magnitudes[i]) +
                                 std::min(small_reach, rounding.small_worst_case[i]),
           .stored_variance = std::max(stored.largest_variance(values, out_[i]), replica_variance(stored_noise, i)),
           .stored_worst_case = stored.worst_case(values, out_[i]),
           .exp_variance = exp_squares[i] / 2,
           .other_variance = logit_squares[i] / 3 + summed.variance(values, alike.squares[i]),
           .coherent = summed.coherent(values) + stored.coherent(out_[i]) + merged[i] + (1 + u) * flips[i] +
                       approximated + rounding.lost[i]});
      row.allowance.push_back(budget.allowance);
      row.slack.push_back(budget.slack);
    }
    row.mass = rounding.mass;
    for (const double mass : rounding.weighted_mass) row.unit_noise.push_back(p2_ > 0 ? mass / p2_ : 0);
    row.noise = without_padding(rounding.noise, stored_noise);
    row.lse_allowance = lse_error(row, alike.sum_count) + rounding.small_mass;
    if (!jumps_.empty()) allow_jumps(row);
    return row;
  }

 private:
  /// Returns the row's q.k.
  std::vector<double> start(const RowRange& range, int nudge) {
    strip_.start(problem_, model_, head_, range, {.nudge = nudge, .finds_details = nudge == 0});
    return {strip_.cells(0).begin(), strip_.cells(0).end()};
  }

  /// A dropped key is like the sink: it has its weight in the sum, and a value of 0.
  const double* value_at(Index column) const {
    return strip_.is_dropped(0, column) ? origin_.data() : head_.values.row(strip_.key_at(column));
  }

  void collect_keys(const RowRange& range, const std::vector<double>& products) {
    const ScoreRow row = strip_.scored();
    std::vector<double> flips(row.scores.size());
    jumps_ = row.jumps;
    for (const int nudge : {-1, 1}) {
      if (!model_.replay.any()) break;
      start(range, nudge);
      strip_.weigh(0);
      add_flips(strip_.scored(), row, flips, jumps_);
    }
    for (Index j = 0; j < std::ssize(row.scores); ++j) {
      if (row.scores[j] == -infinity) continue;
      keys_.push_back({value_at(j), p_[j], row.scores[j] - softmax_.lse, row.scores[j], products[j], row.widths[j],
                       flips[j], row.approximations.empty() ? 0 : row.approximations[j]});
    }
    if (softmax_.sink_p == 0) return;
    const double log_p = std::log(softmax_.sink_p);
    keys_.push_back({origin_.data(), softmax_.sink_p, log_p, log_p + softmax_.lse, 0, softmax_.sink_width, 0, 0});
  }

  /// The keys to which `weight_and_group` gives a weight.
  template <class Function>
  static std::vector<KeyTerm> terms_of(std::span<const RowKey> keys, Function weight_and_group) {
    std::vector<KeyTerm> terms;
    for (const RowKey& key : keys) {
      const auto [weight, group] = weight_and_group(key);
      if (weight > 0) terms.push_back({key.value, weight, group});
    }
    return terms;
  }

  /// ln sum p exp(shift(key)).
  template <class Function>
  double shifted_log_sum(Function shift) const {
    double top = -infinity;
    for (const RowKey& key : keys_) top = std::max(top, key.log_p + shift(key));
    double sum = 0;
    for (const RowKey& key : keys_) sum += std::exp(key.log_p + shift(key) - top);
    return top + std::log(sum);
  }

  /// If the scores move by d, the output moves by exactly sum p' (1 - exp(-d)) (v - o), where p' are the new
  /// weights. With |d| <= h, p' is at most p exp(h) / sum p exp(-h), and 1. For small h the weight is p h.
  template <class Function>
  std::vector<KeyTerm> moved_by(double RowKey::* width, Function group) const {
    const double lowered = shifted_log_sum([&](const RowKey& key) { return -(key.*width); });
    return terms_of(keys_, [&](const RowKey& key) {
      const double h = key.*width;
      return std::pair(std::exp(std::min(0.0, key.log_p + h - lowered)) * -std::expm1(-h), group(key));
    });
  }

  /// Keys share a logit error where their scores agree to within it, or, under a bias, their products do.
  Channels logit_noise() const {
    const auto grouped_by = [&](auto cell) { return grouped_squares(moved_by(&RowKey::width, cell), out_); };
    Channels squares = grouped_by([](const RowKey& key) { return cell_of(key.score, key.width); });
    if (!ScoreProgram(problem_).tells_keys_apart()) return squares;
    const Channels by_product =
        grouped_by([&](const RowKey& key) { return cell_of(key.product, model_.dot_width * std::abs(key.product)); });
    raise_to(squares, by_product);
    return squares;
  }

  /// The sum of replicas that are [replicas, channels], as [replicas, Dv]. `second` may be empty.
  Channels without_padding(const Channels& first, const Channels& second = {}) const {
    Channels sum;
    for (std::size_t i = 0; i < first.size(); ++i) {
      if (std::cmp_less(i % out_.size(), problem_.shape().value_dim))
        sum.push_back(first[i] + (second.empty() ? 0 : second[i]));
    }
    return sum;
  }

  /// Its width is a promise of the hardware, so unlike the other logit errors it has a worst case. In a replica, each
  /// cell of results is off by all of that width, one way or the other.
  void add_approximation(RefinedRow& row) const {
    if (std::ranges::none_of(keys_, &RowKey::approximation)) return;
    // The width is in proportion to the function's own result, to which a bias adds only afterwards.
    const auto terms = moved_by(&RowKey::approximation, [&](const RowKey& key) {
      return cell_of(std::copysign(key.approximation, key.product), model_.tanh_error * key.approximation);
    });
    const Channels worst = Sums(terms, out_).magnitudes;
    const Channels squares = grouped_squares(terms, out_);
    for (Index i = 0; i < problem_.shape().value_dim; ++i)
      row.approximation.push_back(std::min(model_.half_widths() * std::sqrt(squares[i]), worst[i]));
    const auto way = [&](Index m, Index t) {
      return (Random(std::bit_cast<std::uint64_t>(terms[t].group)).bits(m) & 1) == 0 ? -1.0 : 1.0;
    };
    row.approximation_noise = without_padding(replicated(terms, out_, way));
  }

  /// If the weights change by d, the output moves by exactly sum d (v - o) / (1 + sum d), and never out of V's range.
  void allow_jumps(RefinedRow& row) const {
    double gained = 0;
    double lost = 0;
    for (const Jump& jump : jumps_) {
      const MovedWeight moved(jump, p_[jump.column], softmax_.lse);
      gained += moved.gained;
      lost += moved.lost;
    }
    const double growth = renormalisation(lost);
    std::vector<KeyTerm> terms;
    for (const Jump& jump : jumps_) {
      const double weight = MovedWeight(jump, p_[jump.column], softmax_.lse).size() * growth;
      terms.push_back({value_at(jump.column), std::min(1.0, weight) * (1 + model_.weight_roundoff), 0});
    }
    const Channels moved = Sums(terms, out_).magnitudes;
    for (std::size_t i = 0; i < row.allowance.size(); ++i) {
      const double added =
          std::min(moved[i] + (growth - 1) * row.allowance[i], head_.values.largest() + std::abs(out_[i]));
      row.allowance[i] += added;
      row.slack[i] += added;
    }
    row.lse_allowance += std::max(std::log1p(gained), lost < 1 - fp32_roundoff ? std::log(growth) : infinity);
  }

  Channels exp_noise() const {
    const auto term = [&](const RowKey& key) { return std::pair(key.p * model_.exp_error, exp_group(key.log_p)); };
    return grouped_squares(terms_of(keys_, term), out_);
  }

  Channels sign_sums() const {
    Channels signs(origin_.size());
    if (model_.truncated_keys <= 1 && model_.narrow_sum_ulp == 0) return signs;
    for (const RowKey& key : keys_) row_math::add_signs({key.value, signs.size()}, signs);
    return signs;
  }

  double lse_error(const RefinedRow& row, double sum_count) const {
    const double u = model_.weight_roundoff;
    const double independent = model_.weight_roundings * u * u / 3 * p2_;
    return lse_allowance(model_, scale_, std::max(independent, replica_variance(row.mass)),
                         softmax_sum_error(model_, scale_, sum_count)) +
           shifted_log_sum(
               [&](const RowKey& key) { return lse_logit_reach(model_) * key.width + key.flip + key.approximation; });
  }

  const Problem& problem_;
  const NoiseModel& model_;
  const PackedHead& head_;
  Channels origin_;  ///< Zeros: the sink's value, and the centre of plain sums.
  Strip strip_;
  Strip::Softmax softmax_;
  RowScale scale_{};
  Channels out_;
  std::vector<double> p_;  ///< By the strip's columns.
  double p2_ = 0;          ///< The sum of their squares.
  std::vector<Jump> jumps_;
  std::vector<RowKey> keys_;  ///< In order; the sink, if any, is last.
};

}  // namespace

std::vector<RefinedRow> refine_rows(const Problem& problem, const NoiseModel& model, std::span<const Index> rows) {
  std::vector<Index> order(rows.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](Index i) { return rows[i]; });
  std::vector<Index> sorted(rows.begin(), rows.end());
  std::ranges::sort(sorted);
  const std::vector<RowRange> ranges = single_rows(problem.shape(), sorted);
  std::vector<RefinedRow> refined(rows.size());
  for_each_range(problem, ranges, false, [&](Index i, const PackedHead& head) {
    refined[order[i]] = RowRefiner(problem, model, head, ranges[i]).refine();
  });
  return refined;
}

}  // namespace attnparity

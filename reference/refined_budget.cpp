#include "reference/refined_budget.hpp"

#include <array>
#include <numeric>

#include "framework/base/core/random.hpp"
#include "reference/key_sums.hpp"
#include "reference/strip.hpp"

namespace attnparity {
namespace {

/// A visible key, or the sink.
struct Key {
  const double* value;
  double p;
  double log_p;
  double score;
  double product;        ///< q.k.
  double width;          ///< The half-width of the score's random error.
  double flip;           ///< How far the score moves if a replayed rounding goes the other way.
  double approximation;  ///< The most by which an approximate function moves it.
};

class RowRefiner {
 public:
  RowRefiner(const Problem& problem, const NoiseModel& model, const PackedHead& head, const RowRange& range)
      : problem_(problem), model_(model), head_(head), origin_(head.values.channels()) {
    const std::vector<double> products = start(range, 0);
    softmax_ = strip_.weigh(0);
    strip_.attend(false);
    scale_ = strip_.row_scale(0);
    out_.assign(strip_.out(0).begin(), strip_.out(0).end());
    p_.resize(products.size());
    vector_math::scale(strip_.cells(0), softmax_.normaliser, p_);
    collect_keys(range, products);
  }

  RefinedRow refine() const {
    RefinedRow row;
    sample_weight_rounding(row);
    const std::span<const Key> keys = std::span(keys_).first(keys_.size() - (softmax_.sink_p > 0 ? 1 : 0));
    const std::vector<KeyTerm> weights = terms_of(keys, [](const Key& key) { return std::pair(key.p, 0.0); });
    const Sums plain(weights, origin_);
    const Sums centred(weights, out_);
    const Channels signs = sign_sums();
    const Channels logit_squares = logit_noise();
    const Channels exp_squares = exp_noise();
    const Channels flips = Sums(moved_by(&Key::flip, [](const Key&) { return 0.0; }), out_).magnitudes;
    const Channels approximated = approximation_error();
    const auto [underflow, lost_mass] = underflow_error(keys);
    const double u = model_.weight_roundoff;
    for (Index i = 0; i < problem_.shape().value_dim; ++i) {
      const ValueSums values{plain.magnitudes[i], plain.squares[i], plain.reach[i], std::abs(signs[i])};
      const double independent = u * u / 3 * std::max(plain.squares[i], centred.squares[i]);
      const ElementBudget budget = element_budget(
          model_,
          {.weights_variance = std::max(independent, sampled_variance(row, i)),
           .weights_worst_case = u * std::max(plain.magnitudes[i], centred.magnitudes[i]),
           .exp_variance = exp_squares[i] / 2,
           .other_variance = logit_squares[i] / 3 + partials_variance(model_, values),
           .coherent = coherent_error(model_, scale_, values) + (1 + u) * flips[i] + approximated[i] + underflow[i]});
      row.allowance.push_back(budget.allowance);
      row.slack.push_back(budget.slack);
    }
    row.lse_allowance = lse_error(row) + lost_mass;
    if (!jumps_.empty()) allow_jumps(row);
    return row;
  }

 private:
  /// Returns the row's q.k.
  std::vector<double> start(const RowRange& range, int nudge) {
    strip_.start(problem_, model_, head_, range, {nudge, 0, 0, /*finds_details=*/nudge == 0, {}});
    return {strip_.cells(0).begin(), strip_.cells(0).end()};
  }

  void collect_keys(const RowRange& range, const std::vector<double>& products) {
    const ScoreRow row = strip_.scored();
    std::vector<double> flips(row.scores.size());
    jumps_ = row.jumps;
    for (const int nudge : {-1, 1}) {
      if (!model_.replays_scores()) break;
      start(range, nudge);
      strip_.weigh(0);
      add_flips(strip_.scored(), row, flips, jumps_);
    }
    for (Index j = 0; j < std::ssize(row.scores); ++j) {
      if (row.scores[j] == -infinity) continue;
      keys_.push_back({head_.values.row(strip_.key_at(j)), p_[j], row.scores[j] - softmax_.lse, row.scores[j],
                       products[j], row.widths[j], flips[j], row.approximations.empty() ? 0 : row.approximations[j]});
    }
    if (softmax_.sink_p == 0) return;
    const double log_p = std::log(softmax_.sink_p);
    keys_.push_back({origin_.data(), softmax_.sink_p, log_p, log_p + softmax_.lse, 0, softmax_.sink_width, 0, 0});
  }

  /// The keys to which `weight_and_group` gives a weight.
  template <class Function>
  static std::vector<KeyTerm> terms_of(std::span<const Key> keys, Function weight_and_group) {
    std::vector<KeyTerm> terms;
    for (const Key& key : keys) {
      const auto [weight, group] = weight_and_group(key);
      if (weight > 0) terms.push_back({key.value, weight, group});
    }
    return terms;
  }

  /// ln sum p exp(shift(key)).
  template <class Function>
  double shifted_log_sum(Function shift) const {
    double top = -infinity;
    for (const Key& key : keys_) top = std::max(top, key.log_p + shift(key));
    double sum = 0;
    for (const Key& key : keys_) sum += std::exp(key.log_p + shift(key) - top);
    return top + std::log(sum);
  }

  /// If the scores move by d, the output moves by exactly sum p' (1 - exp(-d)) (v - o), where p' are the new
  /// weights. With |d| <= h, p' is at most p exp(h) / sum p exp(-h), and 1. For small h the weight is p h.
  template <class Function>
  std::vector<KeyTerm> moved_by(double Key::* width, Function group) const {
    const double lowered = shifted_log_sum([&](const Key& key) { return -(key.*width); });
    return terms_of(keys_, [&](const Key& key) {
      const double h = key.*width;
      return std::pair(std::exp(std::min(0.0, key.log_p + h - lowered)) * -std::expm1(-h), group(key));
    });
  }

  /// Keys share a logit error where their scores agree to within it, or, under a bias, their products do.
  Channels logit_noise() const {
    const auto grouped_by = [&](auto cell) { return grouped_squares(moved_by(&Key::width, cell), out_); };
    Channels squares = grouped_by([](const Key& key) { return cell_of(key.score, key.width); });
    if (!ScoreProgram(problem_).tells_keys_apart()) return squares;
    const Channels by_product =
        grouped_by([&](const Key& key) { return cell_of(key.product, model_.dot_width * std::abs(key.product)); });
    std::ranges::transform(squares, by_product, squares.begin(), [](double a, double b) { return std::max(a, b); });
    return squares;
  }

  /// Its width is a promise of the hardware, so unlike the other logit errors it has a worst case.
  Channels approximation_error() const {
    if (std::ranges::none_of(keys_, &Key::approximation)) return origin_;
    const auto terms =
        moved_by(&Key::approximation, [](const Key& key) { return cell_of(key.score, key.approximation); });
    const Channels worst = Sums(terms, out_).magnitudes;
    Channels error = grouped_squares(terms, out_);
    for (std::size_t i = 0; i < error.size(); ++i)
      error[i] = std::min(model_.half_widths() * std::sqrt(error[i]), worst[i]);
    return error;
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
      terms.push_back(
          {head_.values.row(strip_.key_at(jump.column)), std::min(1.0, weight) * (1 + model_.weight_roundoff), 0});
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
    const auto term = [&](const Key& key) { return std::pair(key.p * model_.exp_error, exp_group(key.log_p)); };
    return grouped_squares(terms_of(keys_, term), out_);
  }

  Channels sign_sums() const {
    Channels signs(origin_.size());
    if (model_.keys_per_step == 1) return signs;
    for (const Key& key : keys_) {
      for (std::size_t i = 0; i < signs.size(); ++i) {
        signs[i] += static_cast<int>(key.value[i] > 0) - static_cast<int>(key.value[i] < 0);
      }
    }
    return signs;
  }

  /// Of the weights below the input type's normal range; also returns the most by which their sum can be off.
  std::pair<Channels, double> underflow_error(std::span<const Key> keys) const {
    const double unit = model_.weights_normalised ? 1 : softmax_.normaliser;
    Underflow underflow(model_);
    for (const Key& key : keys) underflow.add(key.p / unit, key.p, key.value);
    Channels error = underflow.error(out_);
    for (std::size_t i = 0; i < error.size(); ++i) error[i] += underflow.mass() * std::abs(out_[i]);
    return {error, underflow.mass()};
  }

  /// What a kernel rounds: exp(s - m), where m is the largest score so far. A `direction` of 1 or -1 meets the keys
  /// 16 at a time, forwards or backwards; 0 knows the row's largest score from the start.
  std::vector<double> weights_as_rounded(int direction) const {
    constexpr Index step = 16;
    std::vector<double> weights = p_;
    if (model_.weights_normalised) return weights;
    double top = direction == 0 ? softmax_.normaliser : 0;
    for (Index done = 0; done < std::ssize(weights); done += step) {
      const auto tile = std::span(weights).subspan(direction < 0 ? std::ssize(weights) - done - step : done, step);
      top = std::max(top, std::ranges::max(tile));
      if (top == 0) continue;
      // The largest weight is exactly 1 in every row, and would have all rows share an error that no kernel has:
      // where it is rounded at all, that depends on the size of its score.
      const double largest = std::exp(std::fmod(softmax_.lse + std::log(top), std::numbers::ln2));
      for (double& weight : tile) weight = weight == top ? largest : weight / top;
    }
    return weights;
  }

  /// The replicas take the three directions in turn, each with another offset to its maximum.
  void sample_weight_rounding(RefinedRow& row) const {
    constexpr Index replicas = RefinedRow::replicas;
    const Index dim = problem_.shape().value_dim;
    row.noise.assign(replicas * dim, 0);
    row.mass.assign(replicas, 0);
    if (model_.weight_roundoff == 0) return;
    const std::array weights{weights_as_rounded(0), weights_as_rounded(1), weights_as_rounded(-1)};
    AlignedVector<double> errors(replicas * chunk_keys);
    for (Index c = 0; c < std::ssize(strip_.chunks()); ++c) {
      for (Index m = 0; m < replicas; ++m) {
        row.mass[m] +=
            row_math::rounding_errors({&p_[c * chunk_keys], chunk_keys}, {&weights[m % 3][c * chunk_keys], chunk_keys},
                                      1 + Random(0).uniform(m), model_.input, {&errors[m * chunk_keys], chunk_keys});
      }
      multiply_add({errors.data(), replicas, chunk_keys, chunk_keys},
                   head_.values.chunk(strip_.chunks()[c]).block(0, 0, chunk_keys, dim),
                   {row.noise.data(), replicas, dim, dim});
    }
  }

  double sampled_variance(const RefinedRow& row, Index channel) const {
    double plain = 0;
    double centred = 0;
    for (Index m = 0; m < RefinedRow::replicas; ++m) {
      const double noise = row.noise[m * problem_.shape().value_dim + channel];
      const double renormalised = noise - row.mass[m] * out_[channel];
      plain += noise * noise;
      centred += renormalised * renormalised;
    }
    return std::max(plain, centred) / RefinedRow::replicas;
  }

  double lse_error(const RefinedRow& row) const {
    const double u = model_.weight_roundoff;
    const double independent = u * u / 3 * std::inner_product(p_.begin(), p_.end(), p_.begin(), 0.0);
    const double sampled =
        std::inner_product(row.mass.begin(), row.mass.end(), row.mass.begin(), 0.0) / RefinedRow::replicas;
    return lse_allowance(model_, scale_, std::max(independent, sampled)) + shifted_log_sum([&](const Key& key) {
             return lse_logit_reach(model_) * key.width + key.flip + key.approximation;
           });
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
  std::vector<Jump> jumps_;
  std::vector<Key> keys_;  ///< In order; the sink, if any, is last.
};

}  // namespace

std::vector<RefinedRow> refine_rows(const Problem& problem, const NoiseModel& model, std::span<const Index> rows) {
  const Shape& shape = problem.shape();
  std::vector<Index> order(rows.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](Index i) { return rows[i]; });
  std::vector<RowRange> ranges;
  for (const Index i : order) {
    const Index head = rows[i] / shape.q_len;
    ranges.push_back({head / shape.q_heads, head % shape.q_heads, rows[i] % shape.q_len, 1});
  }
  std::vector<RefinedRow> refined(rows.size());
  for_each_range(problem, ranges, false, [&](Index i, const PackedHead& head) {
    refined[order[i]] = RowRefiner(problem, model, head, ranges[i]).refine();
  });
  return refined;
}

}  // namespace attnparity

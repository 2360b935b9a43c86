#include "reference/refined_gradients.hpp"

#include <map>

#include "framework/base/core/interruption.hpp"
#include "framework/base/core/parallel.hpp"
#include "framework/base/core/random.hpp"
#include "reference/gradient_model.hpp"
#include "reference/key_sums.hpp"
#include "reference/pair_terms.hpp"
#include "reference/stored_sums.hpp"

namespace attnparity {
namespace {

using Term = PairTerm;

class GradientRefiner {
 public:
  GradientRefiner(const Problem& problem, const NoiseModel& noise, Gradient gradient, std::vector<Term> terms)
      : noise_(noise),
        model_(problem, noise, gradient),
        gradient_(gradient),
        dim_(gradient == Gradient::dv ? problem.shape().value_dim : problem.shape().head_dim),
        origin_(round_up(dim_, 16)),
        terms_(std::move(terms)) {}

  RefinedRow refine() const {
    constexpr Index replicas = RefinedRow::replicas;
    const Index channels = std::ssize(origin_);
    Channels independent(channels);
    Channels noise(replicas * channels);
    if (noise_.weight_roundoff > 0) {
      sample_roundings(independent, noise);
      sample_partial_sums(independent, noise);
    }
    const Sums sums(weighted([](const Term& term) { return term.x; }), origin_);
    const Channels other = other_squares();
    const Channels coherent = coherent_errors();
    const auto count = static_cast<double>(terms_.size());
    RefinedRow row;
    row.mass.assign(replicas, 0);
    row.noise.resize(replicas * dim_);
    for (Index i = 0; i < dim_; ++i) {
      for (Index m = 0; m < replicas; ++m) row.noise[m * dim_ + i] = model_.factor * noise[m * channels + i];
      const ValueSums values{sums.magnitudes[i], sums.squares[i], sums.reach[i], count};
      const ElementBudget budget = gradient_budget(
          noise_, model_,
          {.rounding_variance = std::max(independent[i], replica_variance(noise, i)),
           .other_variance = (other[i] + model_.operand_roundoff * model_.operand_roundoff * sums.squares[i]) / 3,
           .coherent = gradient_sum_error(noise_, {count, 0, largest_factor(i)}, values) + coherent[i]});
      row.allowance.push_back(budget.allowance);
      row.slack.push_back(budget.slack);
    }
    return row;
  }

 private:
  template <class Weight, class Group>
  std::vector<KeyTerm> grouped(Weight weight, Group group) const {
    std::vector<KeyTerm> result;
    for (const Term& term : terms_) {
      if (const double w = weight(term); w != 0) result.push_back({term.y, w, group(term)});
    }
    return result;
  }

  template <class Weight>
  std::vector<KeyTerm> weighted(Weight weight) const {
    return grouped(weight, [](const Term&) { return 0.0; });
  }

  /// |sum weight * y|: one group of all terms.
  template <class Weight>
  Channels size_of_sum(Weight weight) const {
    Channels sizes = Sums(weighted(weight), origin_).group_squares;
    for (double& size : sizes) size = std::sqrt(size);
    return sizes;
  }

  /// What a flushed p may have been multiplied by.
  double largest_factor(Index channel) const {
    throw_if_interrupted();
    double largest = 0;
    for (const Term& term : terms_) {
      largest = std::max(largest, std::abs(term.y[channel]) * (1 + std::abs(term.dp - term.query->delta)));
    }
    return largest;
  }

  /// A number that is rounded to the input type, and the part of x that is proportional to it.
  struct Rounding {
    double (*stored)(const Term&);
    double (*effect)(const Term&);
    double count;
  };

  std::vector<Rounding> roundings() const {
    const auto x = [](const Term& term) { return term.x; };
    std::vector<Rounding> all{{[](const Term& term) { return term.p; }, x, model_.p_roundings}};
    if (gradient_ == Gradient::dv) return all;
    all.push_back({x, x, model_.ds_roundings});
    if (model_.dp_roundings > 0) {
      all.push_back({[](const Term& term) { return term.dp; }, [](const Term& term) { return term.sloped * term.dp; },
                     model_.dp_roundings});
    }
    return all;
  }

  /// Each replica scales every rounded number by a factor of its own, so that equal numbers round alike.
  void sample_roundings(Channels& independent, Channels& noise) const {
    constexpr Index replicas = RefinedRow::replicas;
    std::vector<Rounding> sources = roundings();
    // A forward pass that summed its rounded P has left an LSE that is off by up to u.
    sources.push_back({[](const Term& term) { return std::exp(std::fmod(term.query->lse, std::numbers::ln2)); },
                       [](const Term& term) { return term.x; }, 1});
    const Index count = round_up(std::ssize(terms_), chunk_keys);
    const Index channels = std::ssize(origin_);
    AlignedVector<double> operand;
    resize_in_pieces(operand, count * channels);
    for (Index t = 0; t < std::ssize(terms_); ++t) std::copy_n(terms_[t].y, channels, &operand[t * channels]);
    AlignedVector<double> errors;
    resize_in_pieces(errors, replicas * count);
    AlignedVector<double> stored(count);
    AlignedVector<double> effect(count);
    AlignedVector<double> error(count);
    for (Index s = 0; s < std::ssize(sources); ++s) {
      const Rounding& source = sources[s];
      for (Index t = 0; t < std::ssize(terms_); ++t) {
        // A negative number is rounded as its magnitude is.
        stored[t] = std::abs(source.stored(terms_[t]));
        effect[t] = source.effect(terms_[t]) * std::sqrt(source.count);
      }
      for (Index m = 0; m < replicas; ++m) {
        row_math::rounding_errors(effect, stored, 1 + Random(s).uniform(m), noise_.input, error);
        vector_math::add_scaled(error, 1, std::span(errors).subspan(m * count, count));
      }
      const Channels squares = Sums(weighted(source.effect), origin_).squares;
      vector_math::add_scaled(squares, source.count * noise_.weight_roundoff * noise_.weight_roundoff / 3, independent);
    }
    multiply_add({errors.data(), replicas, count, count}, {operand.data(), count, channels, channels},
                 {noise.data(), replicas, channels, channels});
  }

  /// Sums that are stored in the input type: the running one after each block, or else each query head's own.
  void sample_partial_sums(Channels& independent, Channels& noise) const {
    if (model_.block == 0 && !model_.rounds_each_head) return;
    const auto part_of = [&](const Term& term) {
      return std::pair(term.head, model_.block > 0 ? term.position / model_.block : 0);
    };
    const std::size_t channels = origin_.size();
    const double unit = model_.factor == 0 ? 1 : model_.factor;
    StoredSum running(noise_.input, unit, noise, channels);
    Channels part(channels);
    for (std::size_t t = 0; t < terms_.size(); ++t) {
      vector_math::add_scaled({terms_[t].y, channels}, terms_[t].x, part);
      if (t + 1 < terms_.size() && part_of(terms_[t + 1]) == part_of(terms_[t])) continue;
      if (model_.block == 0) running.restart();
      running.add(part);
      std::ranges::fill(part, 0);
      // Among subnormals a sum is off by half a step whatever its size, which few replicas of a small one show.
      const double half_step = noise_.half_step() / unit;
      for (double& variance : independent) variance += half_step * half_step / 3;
    }
  }

  /// The squared half-widths of fp32's errors. Terms share one where the numbers that it lies in agree to within it.
  Channels other_squares() const {
    Channels total(origin_.size());
    const auto add = [&](auto weight, auto group) {
      vector_math::add_scaled(grouped_squares(grouped(weight, group), origin_), 1, total);
    };
    const auto by_score = [](const Term& term) { return cell_of(term.score, term.width); };
    add([&](const Term& term) { return term.x * std::expm1(std::min(term.width, 100.0)); }, by_score);
    add([&](const Term& term) { return term.tilt; }, by_score);
    add([&](const Term& term) { return term.x * noise_.exp_error; },
        [](const Term& term) { return exp_group(term.score - term.query->lse); });
    add([](const Term& term) { return term.sloped * term.dp_width; },
        [](const Term& term) { return cell_of(term.dp, term.dp_width); });
    if (gradient_ == Gradient::dq) return total;
    add([](const Term& term) { return term.x * term.query->weight_error(); },
        [](const Term& term) { return cell_of(term.query->lse, term.query->weight_error()); });
    add([](const Term& term) { return term.sloped * term.query->delta_error(); },
        [](const Term& term) { return cell_of(term.query->delta, term.query->delta_error()); });
    return total;
  }

  /// dS may be stored before or after the scale, and from the exact delta or the kernel's own: the worst of the four.
  Channels underflow_error(const Rounding& source) const {
    const bool is_ds = gradient_ != Gradient::dv && source.stored == source.effect;
    Channels worst(origin_.size());
    for (int way = 0; way < (is_ds ? 4 : 1); ++way) {
      Underflow underflow(noise_);
      for (const Term& term : terms_) {
        const double shift = way < 2 ? 0 : term.sloped * term.query->delta_shift;
        underflow.add((source.stored(term) - shift) * (way % 2 == 0 ? 1 : model_.ds_stored_as),
                      source.effect(term) - shift, term.y);
      }
      raise_to(worst, underflow.error(origin_));
    }
    return worst;
  }

  Channels coherent_errors() const {
    Channels total = Sums(weighted([](const Term& term) { return term.flipped; }), origin_).magnitudes;
    const auto add = [&](const Channels& error, double factor) { vector_math::add_scaled(error, factor, total); };
    for (const Rounding& source : roundings()) add(underflow_error(source), std::sqrt(source.count));
    // What the kernel's own delta adds to dS goes through the roundings of P, the LSE and dS too.
    add(Sums(weighted([](const Term& term) { return term.sloped * term.query->delta_shift; }), origin_).magnitudes,
        noise_.weight_roundoff * (model_.ds_roundings + 2));
    add(size_of_sum([](const Term& term) { return term.sloped * term.query->delta_shift; }), 1);
    const Channels size = size_of_sum([](const Term& term) { return term.x; });
    add(size, model_.operand_roundoff + noise_.gain_error);
    if (gradient_ != Gradient::dq || terms_.empty()) return total;
    const QueryStats& query = *terms_[0].query;
    add(size, std::expm1(std::min(noise_.half_widths() * query.weight_width, 100.0)) + query.weight_bias);
    add(size_of_sum([](const Term& term) { return term.sloped; }),
        noise_.half_widths() * query.delta_width + query.delta_bias);
    return total;
  }

  const NoiseModel& noise_;
  GradientModel model_;
  Gradient gradient_;
  Index dim_;
  Channels origin_;
  std::vector<Term> terms_;
};

}  // namespace

std::vector<RefinedRow> refine_gradient_rows(const Problem& problem, const NoiseModel& model, Gradient gradient,
                                             std::span<const QueryStats> queries, std::span<const Index> rows) {
  const Shape& shape = problem.shape();
  const Index rows_per_head = gradient == Gradient::dq ? shape.q_heads / shape.kv_heads * shape.q_len : shape.kv_len;
  std::map<Index, std::vector<Index>> by_head;
  for (Index i = 0; i < std::ssize(rows); ++i) by_head[rows[i] / rows_per_head].push_back(i);
  std::vector<RefinedRow> refined(rows.size());
  BackwardHead head;
  for (const auto& entry : by_head) {
    const std::vector<Index>& members = entry.second;
    head.pack(problem, entry.first / shape.kv_heads, entry.first % shape.kv_heads, false);
    parallel_for(std::ssize(members), [&](Index i) {
      std::vector<Term> terms = pair_terms(problem, model, head, gradient, queries, rows[members[i]]);
      refined[members[i]] = GradientRefiner(problem, model, gradient, std::move(terms)).refine();
    });
  }
  return refined;
}

}  // namespace attnparity

// An element's error is a sum over sources: each is a number that a kernel gets slightly wrong, and what that does to
// the element. The narrow budget takes them as independent. In the full one, equal numbers err alike.

#include "reference/parameter_budget.hpp"

#include <map>
#include <utility>

#include "framework/base/core/memory.hpp"
#include "framework/base/core/random.hpp"
#include "reference/gradient_model.hpp"
#include "reference/key_sums.hpp"

namespace attnparity {
namespace {

constexpr Index most_channels = 256;

/// Random errors of one kind, in one element.
struct Noise {
  double variance = 0;
  std::vector<double> sampled = {};  ///< By replica, if the element is being refined.

  /// `number` is off by up to `width`, which moves the element by up to `effect`. Each replica rounds a multiple of the
  /// number to a grid of that half-width; `source` picks the multiples.
  void add(int source, double number, double width, double effect) {
    if (effect == 0) return;
    variance += effect * effect / 3;
    const double steps = number / (2 * std::exp2(std::logb(width)));
    for (Index m = 0; m < std::ssize(sampled); ++m) {
      const Random random(source);
      const double place = steps * (1 + random.uniform(m)) + random.uniform(RefinedRow::replicas + m);
      sampled[m] -= std::isfinite(place) ? sawtooth(place) * effect : 0;
    }
  }

  double total() const { return std::max(variance, replica_variance(sampled)); }
};

struct Element {
  double sum = 0;
  double square = 0;
  double magnitude = 0;
  double reach = 0;  ///< The largest partial sum.
  double count = 0;
  double signs = 0;
  double shifted = 0;    ///< What a kernel adds that takes delta from its own output.
  double underflow = 0;  ///< The terms that round to 0.
  double moved = 0;
  Noise rounding;  ///< To the input type.
  Noise other;
  // The terms of one row share that row's errors.
  double row_sum = 0;
  double row_mass = 0;
  bool is_in_row = false;
};

class Accumulator {
 public:
  /// `find` gives the place of an element's sums, or null if it is not wanted.
  Accumulator(const ParameterGradient& gradient, const std::function<Element*(Index)>& find)
      : noise_(gradient.model), model_(gradient.problem, gradient.model, Gradient::dv) {
    for_each_parameter_term(gradient, [&](const ParameterTerm& term) {
      if (term.row != row_) finish_row();
      row_ = term.row;
      if (Element* element = find(term.element)) add(term, *element);
    });
    finish_row();
  }

  /// The largest term before delta is taken from it: the size against which a gradient has cancelled.
  double typical() const { return typical_; }

  ElementBudget budget(const Element& element) const {
    // Additions in any order, by atomics too: each rounds a partial sum, and only the excess of one sign adds up.
    const double added = fp32_roundoff * (element.reach + 2 * std::sqrt(element.square));
    const double per_term = (8 * fp32_roundoff + 2 * noise_.operand_error) * element.magnitude;
    const double flushed = element.count * fp32_format.min_normal * std::max(1.0, typical_);
    const double coherent = per_term + std::abs(element.signs) * added + noise_.exp_error * std::abs(element.sum) +
                            std::abs(element.shifted) + std::abs(element.underflow) + element.moved + flushed;
    return gradient_budget(
        noise_, model_,
        {element.rounding.total(), element.other.total() + element.count * added * added / 3, coherent});
  }

 private:
  void add(const ParameterTerm& term, Element& element) {
    const double value = term.value();
    const double mass = times(term.p, term.derivative.value);
    element.sum += value;
    element.square += value * value;
    element.magnitude += std::abs(value);
    element.reach = std::max(element.reach, std::abs(element.sum));
    element.count += 1;
    element.signs += value == 0 ? 0 : std::copysign(1, value);
    element.moved += times(term.moved, std::abs(term.derivative.value) + term.derivative.width);
    element.row_sum += value;
    element.row_mass += mass;
    if (!std::exchange(element.is_in_row, true)) in_row_.push_back(&element);
    query_ = term.query;
    typical_ = std::max({typical_, std::abs(times(mass, term.dp)), std::abs(times(mass, term.query.delta))});

    Noise& other = element.other;
    other.add(0, term.score.value, term.score.width, value * std::expm1(std::min(term.score.width, 100.0)));
    other.add(1, term.p, term.p * noise_.exp_error, value * noise_.exp_error);
    other.add(2, term.dp, term.dp_width, times(mass, term.dp_width));
    // One rounded derivative serves many pairs, so its whole width is a deviation.
    other.add(3, term.derivative.value, term.derivative.width,
              std::numbers::sqrt3 * times(term.residual(), term.derivative.width));
    if (noise_.weight_roundoff == 0) return;
    const double shift = term.p * term.query.delta_shift;
    const double ds = std::abs(term.residual()) + std::abs(shift);
    const double most = std::abs(value) + std::abs(times(shift, term.derivative.value));
    round(4, term.p, most, 1, value, element);
    round(5, ds, most, model_.ds_roundings, value, element);
    round(6, std::abs(term.dp), std::abs(times(mass, term.dp)), model_.dp_roundings, value, element);
  }

  /// `stored` is rounded to the input type `count` times, and `part` of the element is proportional to it.
  void round(int source, double stored, double part, double count, double value, Element& element) const {
    if (stored == 0 || count == 0) return;
    const double half_step = noise_.half_step();
    const double width = std::min(stored, std::max(noise_.weight_roundoff * stored, half_step));
    element.rounding.add(source, stored, width, std::copysign(part, value) * width / stored * std::sqrt(count));
    if (stored < half_step) element.underflow += value;
  }

  void finish_row() {
    const double weight_error = query_.weight_error();
    const double delta_error = query_.delta_error();
    for (Element* element : in_row_) {
      const double sum = std::exchange(element->row_sum, 0);
      const double mass = std::exchange(element->row_mass, 0);
      element->is_in_row = false;
      element->shifted += mass * query_.delta_shift;
      element->other.add(7, query_.lse, weight_error, sum * weight_error);
      element->other.add(8, query_.delta, delta_error, mass * delta_error);
      // A forward pass that summed its rounded P has left an LSE that is off by up to u.
      element->rounding.add(9, query_.lse, noise_.weight_roundoff, sum * noise_.weight_roundoff);
    }
    in_row_.clear();
  }

  const NoiseModel& noise_;
  GradientModel model_;
  Index row_ = -1;
  QueryStats query_;
  std::vector<Element*> in_row_;
  double typical_ = 0;
};

std::vector<RefinedRow> refine(const ParameterGradient& gradient, Index channels, std::span<const Index> rows) {
  std::map<Index, std::vector<Element>> wanted;
  Element blank;
  blank.rounding.sampled = blank.other.sampled = std::vector<double>(RefinedRow::replicas);
  for (const Index row : rows) wanted[row].assign(channels, blank);
  const Accumulator sums(gradient, [&](Index element) {
    const auto found = wanted.find(element / channels);
    return found == wanted.end() ? nullptr : &found->second[element % channels];
  });
  std::vector<RefinedRow> refined;
  for (const Index row : rows) {
    RefinedRow& own = refined.emplace_back();
    own.mass.assign(RefinedRow::replicas, 0);
    own.noise.resize(RefinedRow::replicas * channels);
    for (Index c = 0; const Element& element : wanted.at(row)) {
      const ElementBudget budget = sums.budget(element);
      own.allowance.push_back(budget.allowance);
      own.slack.push_back(budget.slack);
      for (Index m = 0; m < RefinedRow::replicas; ++m) own.noise[m * channels + c] = element.rounding.sampled[m];
      ++c;
    }
  }
  return refined;
}

}  // namespace

Budgets budgets_of(const ParameterGradient& gradient) {
  const Index count = element_count(gradient.shape);
  Index channels = std::min(gradient.shape.empty() ? 1 : gradient.shape.back(), most_channels);
  while (count % channels != 0) --channels;
  require_memory("judging d" + gradient.name, static_cast<double>(count) * (sizeof(Element) + 40));
  std::vector<Element> elements(count);
  const Accumulator sums(gradient, [&](Index element) { return &elements[element]; });

  const auto expectation = std::make_shared<Expectation>(Dims{1, 1, count / channels, channels});
  double largest = sums.typical();
  for (const Element& element : elements)
    largest = std::max({largest, std::abs(element.sum), std::sqrt(element.square)});
  for (Index i = 0; i < count; ++i) {
    const ElementBudget budget = sums.budget(elements[i]);
    const double sigma = std::sqrt(elements[i].rounding.variance);
    expectation->centre.data<double>()[i] = elements[i].sum;
    expectation->allowance[i] = static_cast<float>(budget.allowance);
    expectation->slack[i] = static_cast<float>(budget.slack);
    expectation->sigma[i] = static_cast<float>(sigma);
    RowExpectation& row = expectation->rows[i / channels];
    row.visible_keys = 1;
    row.largest_value = largest;
    row.gain_sigma =
        std::hypot(row.gain_sigma, gain_weight(elements[i].sum, sigma, budget.slack, gradient.model.input) * sigma);
  }
  return {expectation, [gradient, channels](std::span<const Index> rows) { return refine(gradient, channels, rows); }};
}

}  // namespace attnparity

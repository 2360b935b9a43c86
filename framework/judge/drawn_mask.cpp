#include "framework/judge/drawn_mask.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "framework/base/core/interruption.hpp"
#include "framework/call/backend/backend.hpp"
#include "framework/call/mask/dense.hpp"
#include "framework/call/problem/edits.hpp"

namespace attnparity::inline judge {
namespace {

/// FlashAttention compares a random byte with its rate.
constexpr double rate_step = 1.0 / 256;

/// Terms stay, as they may choose the kernel, but are 0, so that no weight underflows.
Problem with_even_weights(const Problem& problem) {
  ScoreTerms terms = problem.terms();
  for (std::optional<Tensor>* term : {&terms.bias, &terms.alibi_slopes, &terms.sinks}) {
    if (*term) *term = Tensor::zeros((*term)->dtype(), (*term)->unbroadcast().shape());
  }
  terms.score_mod.reset();
  return with_terms(problem, terms);
}

/// From a pair to the one that it is compared with.
struct Shift {
  std::array<Index, 4> by;
  std::string words;
};

std::vector<Shift> shifts_to_try() {
  std::vector<Shift> shifts{{{1, 0, 0, 0}, "the next batch entry's"}};
  for (const auto& [way, words] : {std::pair(1, "on"), {-1, "back"}}) {
    shifts.push_back({{0, 0, 1, way}, fmt::format("the next row's, one key {}", words)});
    shifts.push_back({{0, 1, 0, way}, fmt::format("the next head's, one key {}", words)});
    shifts.push_back({{0, 1, way, 0}, fmt::format("the next head's, one row {}", words)});
    shifts.push_back({{1, 0, 0, way}, fmt::format("the next batch entry's, one key {}", words)});
    shifts.push_back({{1, way, 0, 0}, fmt::format("the next batch entry's, one head {}", words)});
  }
  for (Index step = 1; step <= 256; step += step < 8 ? 1 : 8) {
    if (step <= 8) shifts.push_back({{0, step, 0, 0}, fmt::format("that of the head {} further", step)});
    shifts.push_back({{0, 0, step, 0}, fmt::format("that of the row {} further", step)});
    shifts.push_back({{0, 0, 0, step}, fmt::format("that of the key {} further", step)});
  }
  return shifts;
}

struct Tally {
  double pairs = 0;
  double rare = 0;

  void add(const Tally& more) { *this = {pairs + more.pairs, rare + more.rare}; }
};

/// Contiguous: 0 where a pair is hidden, 2 where it has the rarer outcome, and else 1.
Tensor marks_of(const Problem& problem, const Tensor& kept) {
  Tensor marks = dense_mask(problem.mask()).broadcast_to(kept.shape()).to(DType::u8);
  const Tensor outcomes = kept.contiguous();
  const bool rare_is_kept = problem.dropout()->p > 0.5;
  for (Index i = 0, count = marks.numel(); i < count; ++i) {
    if ((outcomes.data<std::uint8_t>()[i] != 0) == rare_is_kept) marks.data<std::uint8_t>()[i] *= 2;
  }
  return marks;
}

/// Counts the pairs of visible pairs that lie so far apart, and those in which both have the rarer outcome.
Tally tally_at(const Tensor& marks, const std::array<Index, 4>& by) {
  Tensor first = marks;
  Tensor second = marks;
  for (int axis = 0; axis < 4; ++axis) {
    const Index size = marks.size(axis) - std::abs(by[axis]);
    if (size <= 0) return {};
    first = first.sliced(axis, std::max<Index>(-by[axis], 0), std::max<Index>(-by[axis], 0) + size);
    second = second.sliced(axis, std::max<Index>(by[axis], 0), std::max<Index>(by[axis], 0) + size);
  }
  Index pairs = 0;
  Index rare = 0;
  for (Index row = 0; row < first.numel() / first.size(3); ++row) {
    const Index offset = first.offset_elems(
        {row / first.size(2) / first.size(1), row / first.size(2) % first.size(1), row % first.size(2)});
    const std::uint8_t* a = first.data<std::uint8_t>() + offset;
    const std::uint8_t* b = second.data<std::uint8_t>() + offset;
    for (Index j = 0; j < first.size(3); ++j) {
      pairs += a[j] * b[j] > 0 ? 1 : 0;
      rare += a[j] * b[j] / 4;
    }
  }
  throw_if_interrupted();
  return {static_cast<double>(pairs), static_cast<double>(rare)};
}

struct Portion {
  Tally tally;
  std::string words;
};

/// All pairs; then those of each batch entry and head, and of each tile of rows or keys, the widest first.
std::vector<Portion> portions_of(const Tensor& marks) {
  constexpr std::array names{"batch entry", "head", "row", "key"};
  std::array<std::vector<Tally>, 4> by_axis;
  for (int axis = 0; axis < 4; ++axis) by_axis[axis].resize(marks.size(axis));
  for (Index i = 0, count = marks.numel(); i < count; ++i) {
    const std::uint8_t mark = marks.data<std::uint8_t>()[i];
    for (int axis = 0; axis < 4 && mark > 0; ++axis)
      by_axis[axis][i / marks.stride(axis) % marks.size(axis)].add({1, mark - 1.0});
  }
  std::vector<Portion> portions{{tally_at(marks, {}), ""}};
  for (const Index width : {64, 16, 1}) {
    for (int axis = width > 1 ? 2 : 0; axis < 4; ++axis) {
      for (Index first = 0; first < marks.size(axis); first += width) {
        const Index last = std::min(first + width, marks.size(axis)) - 1;
        Portion& portion = portions.emplace_back();
        portion.words = first == last ? fmt::format(" at {} {}", names[axis], first)
                                      : fmt::format(" at {}s {}-{}", names[axis], first, last);
        for (Index i = first; i <= last; ++i) portion.tally.add(by_axis[axis][i]);
      }
    }
  }
  return portions;
}

/// By Chernoff's bound, n draws at the rate q give a share as far off with a chance below exp(-n times this).
double divergence(double share, double q) {
  const auto term = [](double x, double y) { return x > 0 ? x * std::log(x / y) : 0; };
  return term(share, q) + term(1 - share, 1 - q);
}

/// Bernstein's bound on how far a count of independent events with this mean strays, but with the chance exp(-nats).
double stray(double mean, double nats) { return std::sqrt(2 * nats * mean) + 2 * nats / 3; }

}  // namespace

Tensor one_hot_values(const Problem& problem, Index first_key) {
  const Shape& shape = problem.shape();
  Tensor values = Tensor::zeros(problem.v().dtype(), {shape.kv_len, shape.value_dim});
  for (Index c = 0; c < std::min(shape.value_dim, shape.kv_len - first_key); ++c) values.set({first_key + c, c}, 1);
  return values;
}

std::optional<Tensor> read_kept_weights(const Problem& problem,
                                        const std::function<Tensor(const Tensor&)>& output_for) {
  const Shape& shape = problem.shape();
  Tensor kept = Tensor::zeros(DType::boolean, shape.mask_shape().dims());
  for (Index first = 0; first < shape.kv_len; first += shape.value_dim) {
    const Index count = std::min(shape.value_dim, shape.kv_len - first);
    const auto read = [&] { return output_for(one_hot_values(problem, first)).sliced(3, 0, count).to(DType::boolean); };
    const Tensor seen = read();
    if (first == 0 && !bit_identical(seen, read())) return std::nullopt;
    kept.sliced(3, first, first + count).assign(seen);
  }
  return kept;
}

Tensor recover_mask(const Problem& problem, const std::function<Tensor(const Problem&)>& forward) {
  const Problem even = with_even_weights(problem);
  const Tensor q = stored_like(problem.q(), Tensor::zeros(problem.q().dtype(), {1}));
  const auto output_for = [&](const Tensor& values) {
    const Problem probe = even.with_inputs(q, problem.k(), stored_like(problem.v(), values));
    return forward(problem.dout() ? probe.with_dout(*problem.dout()) : probe);  // It may draw otherwise when it trains.
  };
  if (const auto kept = read_kept_weights(problem, output_for)) return *kept;
  throw Unsupported("its dropout mask cannot be recovered, as it draws another from the same seed");
}

std::optional<std::string> flaw_in_rate(const Problem& problem, const Tensor& kept, double alpha) {
  const double p = problem.dropout()->p;
  const Tensor marks = marks_of(problem, kept);
  const std::vector<Portion> portions = portions_of(marks);
  const double nats = std::log(2 * static_cast<double>(portions.size()) / alpha);
  for (const auto& [tally, words] : portions) {
    const double dropped = p > 0.5 ? tally.pairs - tally.rare : tally.rare;
    const double share = dropped / tally.pairs;
    const double nearest = std::clamp(share, p - rate_step, p + rate_step);
    if (tally.pairs == 0 || tally.pairs * divergence(share, nearest) <= nats) continue;
    return fmt::format("With a dropout_p of {:g}, it drops {:.3g}% of {} weights{}.", p, 100 * share, tally.pairs,
                       words);
  }
  return std::nullopt;
}

std::optional<std::string> repeat_in_mask(const Problem& problem, const Tensor& kept, double alpha) {
  const double p = problem.dropout()->p;
  const double rate = std::min(p, 1 - p);
  const Tensor marks = marks_of(problem, kept);
  static const std::vector<Shift> shifts = shifts_to_try();
  const double nats = std::log(2 * static_cast<double>(shifts.size()) / alpha);
  // Of several that repeat, the one that does so most.
  std::optional<std::string> flaw;
  double most = 0;
  for (const Shift& shift : shifts) {
    const auto [pairs, rare] = tally_at(marks, shift.by);
    // Each draw is in two comparisons, which fall into two sets of independent ones.
    const double mean = (rate + rate_step) * (rate + rate_step) * pairs;
    if (rare <= mean + 2 * stray(mean / 2, nats) || rare / pairs <= 1.1 * most) continue;
    most = rare / pairs;
    flaw = fmt::format("Its dropout mask repeats {}: both are {} in {:.3g}% of places, where chance gives {:.3g}%.",
                       shift.words, p > 0.5 ? "kept" : "dropped", 100 * most, 100 * rate * rate);
  }
  return flaw;
}

}  // namespace attnparity::inline judge

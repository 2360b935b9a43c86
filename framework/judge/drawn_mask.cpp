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
  std::vector<Shift> shifts{{{1, 0, 0, 0}, "the next batch entry's"},
                            {{0, 0, 1, 1}, "the next row's, one key on"},
                            {{0, 0, 1, -1}, "the next row's, one key back"}};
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
};

/// `marks` is 0 where a pair is hidden, 2 where it has the rarer outcome, and else 1. Counts the pairs of visible pairs
/// that lie so far apart, and those in which both have it.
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

/// Bernstein's bound on how far a count of independent events with this mean strays, but with the chance exp(-nats).
double stray(double mean, double nats) { return std::sqrt(2 * nats * mean) + 2 * nats / 3; }

}  // namespace

Tensor recover_mask(const Problem& problem, const std::function<Tensor(const Problem&)>& forward) {
  const Shape& shape = problem.shape();
  const Problem even = with_even_weights(problem);
  const Tensor q = stored_like(problem.q(), Tensor::zeros(problem.q().dtype(), {1}));
  Tensor kept = Tensor::zeros(DType::boolean, shape.mask_shape().dims());
  for (Index first = 0; first < shape.kv_len; first += shape.value_dim) {
    const Index count = std::min(shape.value_dim, shape.kv_len - first);
    const Tensor marks = Tensor::zeros(problem.v().dtype(), {shape.kv_len, shape.value_dim});
    for (Index c = 0; c < count; ++c) marks.set({first + c, c}, 1);
    Problem probe = even.with_inputs(q, problem.k(), stored_like(problem.v(), marks));
    if (problem.dout()) probe = probe.with_dout(*problem.dout());  // A kernel may draw otherwise when it trains.
    const auto read = [&] { return forward(probe).sliced(3, 0, count).to(DType::boolean); };
    const Tensor seen = read();
    if (first == 0 && !bit_identical(seen, read())) {
      throw Unsupported("its dropout mask cannot be recovered, as it draws another from the same seed");
    }
    kept.sliced(3, first, first + count).assign(seen);
  }
  return kept;
}

std::optional<std::string> flaw_in_mask(const Problem& problem, const Tensor& kept, double alpha) {
  const double p = problem.dropout()->p;
  const double rate = std::min(p, 1 - p);
  const Tensor marks = dense_mask(problem.mask()).broadcast_to(kept.shape()).to(DType::u8);
  const Tensor outcomes = kept.contiguous();
  for (Index i = 0, count = marks.numel(); i < count; ++i) {
    if (outcomes.data<bool>()[i] == (p > 0.5)) marks.data<std::uint8_t>()[i] *= 2;
  }
  static const std::vector<Shift> shifts = shifts_to_try();
  const double nats = std::log(2 * static_cast<double>(shifts.size() + 1) / alpha);
  const Tally all = tally_at(marks, {});
  const double highest = rate + rate_step;
  if (std::abs(all.rare - rate * all.pairs) > rate_step * all.pairs + stray(highest * all.pairs, nats)) {
    return fmt::format("With a dropout_p of {:g}, it drops {:.3g}% of {} weights.", p,
                       100 * (p > 0.5 ? all.pairs - all.rare : all.rare) / all.pairs, all.pairs);
  }
  // Of several that repeat, the one that does so most.
  std::optional<std::string> flaw;
  double most = 0;
  for (const Shift& shift : shifts) {
    const auto [pairs, rare] = tally_at(marks, shift.by);
    // Each draw is in two comparisons, which fall into two sets of independent ones.
    const double mean = highest * highest * pairs;
    if (rare <= mean + 2 * stray(mean / 2, nats) || rare / pairs <= 1.1 * most) continue;
    most = rare / pairs;
    flaw = fmt::format("Its dropout mask repeats {}: both are {} in {:.3g}% of places, where chance gives {:.3g}%.",
                       shift.words, p > 0.5 ? "kept" : "dropped", 100 * most, 100 * rate * rate);
  }
  return flaw;
}

}  // namespace attnparity::inline judge

#include "reference/fp32_sums.hpp"

#include <ranges>

#include "framework/base/core/random.hpp"
#include "framework/base/linalg/vectorised.hpp"

namespace attnparity {
namespace {

/// Where all terms round alike, z times the root mean square of so many samples is below the worst case with a chance
/// under 1e-9.
constexpr Index ulp_samples = 16;

/// Of the running sum of p v, the mean square over the keys: in their order, against it, or in an order that the
/// values do not decide.
ATTNPARITY_VECTORISED Channels accumulator_squares(const RowKeys& row, const std::vector<KeyTerm>& weights,
                                                   const Sums& plain) {
  const std::size_t channels = row.out.size();
  Channels prefix(channels);
  Channels forwards(channels);
  Channels backwards(channels);
  for (const KeyTerm& term : weights) {
    for (std::size_t c = 0; c < channels; ++c) {
      backwards[c] += (row.out[c] - prefix[c]) * (row.out[c] - prefix[c]);
      prefix[c] += term.weight * term.value[c];
      forwards[c] += prefix[c] * prefix[c];
    }
  }
  const auto count = static_cast<double>(std::max<std::size_t>(weights.size(), 1));
  for (std::size_t c = 0; c < channels; ++c) {
    prefix[c] = std::max({forwards[c] / count, backwards[c] / count, row.out[c] * row.out[c] + plain.squares[c]});
  }
  return prefix;
}

/// As how many independent additions these err, into sums with those mean squares. A kernel's sum has an unknown
/// factor, so its ulp is sampled over an octave. One remainder has a variance of 1 / 12.
Channels independent_counts(std::span<const KeyTerm> terms, const Channels& squares) {
  Channels counts(squares.size());
  Channels units(squares.size());
  Channels remainders(squares.size());
  for (Index m = 0; m < ulp_samples; ++m) {
    std::ranges::transform(squares, units.begin(), [&](double square) {
      return square > 0 ? (1 + Random(2).uniform(m)) / (2 * fp32_roundoff * std::sqrt(square)) : 0;
    });
    row_math::sum_remainders(terms, units, remainders);
    for (std::size_t c = 0; c < counts.size(); ++c) counts[c] += 12 * remainders[c] * remainders[c] / ulp_samples;
  }
  return counts;
}

/// How often the running maximum rises.
double rescales(std::ranges::range auto&& keys) {
  double count = -1;
  double top = -infinity;
  for (const RowKey& key : keys) {
    count += key.log_p > top ? 1 : 0;
    top = std::max(top, key.log_p);
  }
  return std::max(count, 0.0);
}

/// Raises `peaks` to the size of the normalised output of these keys, and with `each` to that of their every prefix.
void raise_to_outputs(std::ranges::range auto&& keys, bool each, Channels& peaks) {
  Channels out(peaks.size());
  const auto raise = [&] {
    for (std::size_t c = 0; c < peaks.size(); ++c) peaks[c] = std::max(peaks[c], std::abs(out[c]));
  };
  double top = -infinity;
  double sum = 0;
  for (const RowKey& key : keys) {
    if (key.log_p > top) sum *= std::exp(top - key.log_p);
    top = std::max(top, key.log_p);
    const double weight = std::exp(key.log_p - top);
    sum += weight;
    const double share = weight / sum;
    for (std::size_t c = 0; c < out.size(); ++c) out[c] += share * (key.value[c] - out[c]);
    if (each) raise();
  }
  raise();
}

}  // namespace

AlikeSums alike_sums(const NoiseModel& model, const RowKeys& row, const std::vector<KeyTerm>& weights,
                     const Sums& plain, const Sums& centred) {
  if (!sums_to_nearest(model)) return {Channels(row.out.size()), row.scale.keys};
  // The softmax's sum is a channel whose values are 1. Values on a grid, as in 16 bits, round alike where weights do,
  // though at too few ulps for a sample to meet one. So no channel counts for less than this one.
  const Channels ones(16, 1);
  std::vector<KeyTerm> masses = weights;
  for (KeyTerm& term : masses) term.value = ones.data();
  const double sum_count = std::max(row.scale.keys, independent_counts(masses, ones)[0]);
  const double rises = std::max(rescales(row.keys), rescales(row.keys | std::views::reverse));
  const auto as_squares = [&](double worst_case) { return std::pow(worst_case / model.half_widths(), 2); };

  Channels squares = accumulator_squares(row, weights, plain);
  const Channels counts = independent_counts(weights, squares);
  for (std::size_t c = 0; c < squares.size(); ++c) {
    // On a ramp of scores, each rescaling has the same factor: it is off by 4e, and its product by e.
    const double ramp = rises * (4 * centred.reach[c] + 2 * plain.reach[c]);
    squares[c] =
        std::max(std::max(counts[c], sum_count) * squares[c] + sum_count * row.out[c] * row.out[c], as_squares(ramp));
  }
  return {squares, std::max(sum_count, as_squares(5 * rises))};
}

// a is the output of the keys that came before: from the first key or the last, or of a block between them. The weights
// of all the merges add up to 1 at most, so the largest a bounds them together.
ATTNPARITY_VECTORISED Channels merge_errors(const RowKeys& row) {
  constexpr std::size_t least_block = 16;
  Channels peaks(row.out.size());
  raise_to_outputs(row.keys, true, peaks);
  raise_to_outputs(row.keys | std::views::reverse, true, peaks);
  for (std::size_t first = 0; first < row.keys.size(); first += least_block) {
    throw_if_interrupted();
    raise_to_outputs(row.keys.subspan(first, std::min(least_block, row.keys.size() - first)), false, peaks);
  }
  vector_math::scale(peaks, 4 * fp32_roundoff, peaks);
  return peaks;
}

}  // namespace attnparity

#include "reference/weight_rounding.hpp"

#include <array>
#include <numeric>

#include "framework/base/core/random.hpp"

namespace attnparity {
namespace {

/// What a kernel rounds: exp(s - m), where m is the largest score so far. A `direction` of 1 or -1 meets the keys
/// 16 at a time, forwards or backwards; 0 knows the row's largest score from the start.
Channels weights_as_rounded(const RowKeys& row, std::span<const double> p, int direction) {
  constexpr Index step = 16;
  Channels weights(p.begin(), p.end());
  double top = direction == 0 ? row.largest_p : 0;
  for (Index done = 0; done < std::ssize(weights); done += step) {
    const auto tile = std::span(weights).subspan(direction < 0 ? std::ssize(weights) - done - step : done, step);
    top = std::max(top, std::ranges::max(tile));
    if (top == 0) continue;
    // The largest weight is exactly 1 in every row, and would have all rows share an error that no kernel has:
    // where it is rounded at all, that depends on the size of its score.
    const double largest = std::exp(std::fmod(row.lse + std::log(top), std::numbers::ln2));
    for (double& weight : tile) weight = weight == top ? largest : weight / top;
  }
  return weights;
}

/// The replicas take the forms of the weights in turn, each with another factor.
void add_roundings(const NoiseModel& model, const RowColumns& columns, std::span<const Channels> forms,
                   WeightRounding& rounding) {
  constexpr Index replicas = RefinedRow::replicas;
  const Index channels = columns.values.channels();
  AlignedVector<double> errors(replicas * chunk_keys);
  for (Index c = 0; c < std::ssize(columns.strip.chunks()); ++c) {
    for (Index m = 0; m < replicas; ++m) {
      rounding.mass[m] += row_math::rounding_errors(
          columns.p.subspan(c * chunk_keys, chunk_keys), {&forms[m % std::ssize(forms)][c * chunk_keys], chunk_keys},
          1 + Random(0).uniform(m), model.weights, {&errors[m * chunk_keys], chunk_keys});
      const auto first = errors.begin() + m * chunk_keys;
      rounding.weighted_mass[m] += std::transform_reduce(first, first + chunk_keys, &columns.p[c * chunk_keys], 0.0);
      columns.strip.drop(0, c, &*first);
    }
    multiply_add({errors.data(), replicas, chunk_keys, chunk_keys}, columns.values.chunk(columns.strip.chunks()[c]),
                 {rounding.noise.data(), replicas, channels, channels});
  }
}

/// Of the replicas, whichever sum the kernel divides by.
Channels sampled_variances(const Channels& noise, const Channels& mass, std::span<const double> out) {
  Channels renormalised = noise;
  for (std::size_t m = 0; m < mass.size(); ++m)
    vector_math::add_scaled(out, -mass[m], std::span(renormalised).subspan(m * out.size(), out.size()));
  Channels variances(out.size());
  for (Index i = 0; i < std::ssize(out); ++i)
    variances[i] = std::max(replica_variance(noise, i), replica_variance(renormalised, i));
  return variances;
}

/// The step is that of a kernel that knows the row's largest score, as an earlier maximum only makes it finer. Weights
/// of under half a step are lost in one direction, any run of them. At a finer step they err by less than that, so in
/// the replicas they are independent. Equal weights err alike only while the maximum stays, which a tile or a split
/// changes. So the replicas cut the keys into 1, 2, 4 or 8 runs, each with its own factor.
void add_small_weights(const NoiseModel& model, const RowKeys& row, WeightRounding& rounding) {
  const double step = model.least_weight_step * (model.weights_normalised ? 1 : row.largest_p);
  std::vector<KeyTerm> small;  // Each `group` is the weight, in steps.
  std::vector<KeyTerm> lost;
  for (const RowKey& key : row.keys) {
    if (key.p == 0 || key.p * model.weights.epsilon >= step) continue;
    small.push_back({key.value, std::min(key.p, step / 2), key.p / step});
    if (key.p <= step / 2) lost.push_back(small.back());
    rounding.small_mass += small.back().weight;
  }
  if (small.empty()) return;
  const Channels origin(row.out.size());
  const Random random(1);
  const Random factors(4);
  Channels mass(RefinedRow::replicas);
  const Channels noise = replicated(small, origin, [&](Index m, Index t) {
    const double steps = small[t].group;
    const double place = static_cast<double>(t) / static_cast<double>(small.size());
    const auto run = static_cast<Index>(place * ((1 << m % 4) - 1) + random.uniform(m));
    const double error =
        sawtooth(steps > 0.5 ? steps * (1 + factors.uniform(8 * m + run)) : random.stream(m).uniform(t));
    mass[m] += error * small[t].weight;
    return error;
  });
  vector_math::add_scaled(noise, 1, rounding.noise);
  vector_math::add_scaled(mass, 1, rounding.mass);
  rounding.small_variance = sampled_variances(noise, mass, row.out);
  for (const std::span<const double> centre : {std::span<const double>(origin), row.out}) {
    const Sums sums(small, centre);
    raise_to(rounding.small_worst_case, sums.magnitudes);
    raise_to(rounding.lost, Sums(lost, centre).reach);
    for (std::size_t i = 0; i < origin.size(); ++i) {
      rounding.small_variance[i] = std::max(rounding.small_variance[i], sums.squares[i] / 3);
    }
  }
}

}  // namespace

WeightRounding sample_weight_rounding(const NoiseModel& model, const RowKeys& row, const RowColumns& columns) {
  constexpr Index replicas = RefinedRow::replicas;
  const Channels zeros(row.out.size());
  WeightRounding rounding{
      Channels(replicas * zeros.size()), Channels(replicas), Channels(replicas), zeros, zeros, zeros, 0, zeros};
  if (model.weight_roundoff == 0) return rounding;
  if (!model.weights_normalised || model.weight_roundings > (model.rounds_dropout ? 2 : 1)) {
    const auto form = [&](int direction) { return weights_as_rounded(row, columns.p, direction); };
    add_roundings(model, columns, std::array{form(0), form(1), form(-1)}, rounding);
  }
  if (model.weights_normalised) {
    add_roundings(model, columns, std::array{Channels(columns.p.begin(), columns.p.end())}, rounding);
  }
  if (model.rounds_dropout) {
    Channels scaled(columns.p.size());  // By any factor but a power of two, so that it rounds otherwise.
    vector_math::scale(columns.p, std::numbers::sqrt2, scaled);
    add_roundings(model, columns, std::array{scaled}, rounding);
  }
  add_small_weights(model, row, rounding);
  rounding.sampled_variance = sampled_variances(rounding.noise, rounding.mass, row.out);
  return rounding;
}

}  // namespace attnparity

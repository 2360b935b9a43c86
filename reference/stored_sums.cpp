#include "reference/stored_sums.hpp"

#include <numeric>

#include "framework/base/core/random.hpp"

namespace attnparity {
namespace {

/// The sum of p v over a run of keys.
struct KeyRun {
  Channels sum;
  double mass = 0;

  KeyRun(const RowKeys& row, Index first, Index end) : sum(row.out.size()) {
    for (const RowKey& key : row.keys.subspan(first, end - first)) {
      vector_math::add_scaled({key.value, sum.size()}, key.p, sum);
      mass += key.p;
    }
  }
};

/// The error of a rounded LSE, over its half-width. Rows whose LSEs lie within an ulp of each other share it.
double lse_rounding(const NoiseModel& model, double lse, Index replica) {
  const Random random(3);
  const double ulps = lse / ulp(std::max(std::abs(lse), 1.0), model.input);
  return sawtooth(ulps * (1 - random.uniform(replica) / 2) + random.uniform(RefinedRow::replicas + replica));
}

/// The even split whose parts are largest, in their sum of squares. One part may hold all of a row's keys.
std::vector<KeyRun> worst_split(const RowKeys& row) {
  std::vector<KeyRun> worst;
  double most = -1;
  for (const Index splits : {1, 2, 3, 8, 32}) {
    std::vector<KeyRun> parts;
    double squares = 0;
    for (Index split = 0; split < splits; ++split) {
      const KeyRun& part =
          parts.emplace_back(row, std::ssize(row.keys) * split / splits, std::ssize(row.keys) * (split + 1) / splits);
      squares = std::inner_product(part.sum.begin(), part.sum.end(), part.sum.begin(), squares);
    }
    if (squares > most) worst = std::move(parts);
    most = std::max(most, squares);
  }
  return worst;
}

void add_splits(const NoiseModel& model, const RowKeys& row, Channels& noise) {
  const std::size_t channels = row.out.size();
  StoredSum stored(model.input, 1, noise, channels, 2);
  for (const KeyRun& part : worst_split(row)) {
    stored.restart();
    if (model.stored.partials || model.stored.accumulator_keys > 0) stored.add(part.sum);
    for (Index m = 0; m < RefinedRow::replicas && model.stored.lse && part.mass > 0; ++m) {
      const double width = model.input.unit_roundoff() * row.scale.log_magnitude;
      const double error = width * lse_rounding(model, row.lse + std::log(part.mass), m);
      vector_math::add_scaled(part.sum, error, std::span(noise).subspan(m * channels, channels));
    }
  }
}

/// Half of the replicas meet the keys forwards, and half backwards.
void add_accumulator(const NoiseModel& model, const RowKeys& row, Channels& noise) {
  const Index step = model.stored.accumulator_keys;
  const Index keys = std::ssize(row.keys);
  const std::size_t half = noise.size() / 2;
  StoredSum forwards(model.input, 1, std::span(noise).first(half), row.out.size(), 4);
  StoredSum backwards(model.input, 1, std::span(noise).last(half), row.out.size(), 5);
  for (Index done = 0; done < keys; done += step) {
    const Index end = std::min(done + step, keys);
    forwards.add(KeyRun(row, done, end).sum);
    backwards.add(KeyRun(row, keys - end, keys - done).sum);
  }
}

}  // namespace

StoredSum::StoredSum(const FloatFormat& format, double unit, std::span<double> noise, std::size_t channels, Index seed)
    : format_(format), noise_(noise), factors_(noise.size() / channels), sums_(noise.size()) {
  for (Index m = 0; m < std::ssize(factors_); ++m) factors_[m] = unit * (1 - Random(7 + seed).uniform(m) / 2);
}

void StoredSum::add(std::span<const double> part) {
  throw_if_interrupted();
  // To the half-width u at any mantissa, as rounding_errors does.
  const double stretch = std::sqrt(budgeted_over_typical_variance);
  for (std::size_t m = 0; m < factors_.size(); ++m) {
    const auto sum = std::span(sums_).subspan(m * part.size(), part.size());
    const auto error = noise_.subspan(m * part.size(), part.size());
    row_math::add_and_round(part, factors_[m], format_, sum, stretch / factors_[m], error);
  }
}

Channels sample_stored_sums(const NoiseModel& model, const RowKeys& row) {
  if (!model.stores_sums()) return {};
  const StoredSites& stored = model.stored;
  const std::size_t channels = row.out.size();
  Channels noise(RefinedRow::replicas * channels);
  const double gain_width = std::sqrt(stored_gain(model, row.scale).width2);
  for (Index m = 0; m < RefinedRow::replicas; ++m) {
    vector_math::add_scaled(row.out, gain_width * lse_rounding(model, row.lse, m),
                            std::span(noise).subspan(m * channels, channels));
  }
  if (stored.output) StoredSum(model.input, 1, noise, channels, 0).add(row.out);
  if (stored.sinks) StoredSum(model.input, 1, noise, channels, 1).add(row.out);
  if (stored.partials || stored.lse || stored.accumulator_keys > 0) add_splits(model, row, noise);
  if (stored.accumulator_keys > 0) add_accumulator(model, row, noise);
  return noise;
}

}  // namespace attnparity

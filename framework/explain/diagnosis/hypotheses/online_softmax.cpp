#include <fmt/format.h>

#include <algorithm>
#include <numbers>
#include <numeric>
#include <set>
#include <utility>

#include "framework/base/core/interruption.hpp"
#include "framework/base/linalg/vector_math.hpp"
#include "framework/base/linalg/vectorised.hpp"
#include "framework/base/numeric/round_finite.hpp"
#include "framework/explain/diagnosis/search.hpp"

namespace attnparity::inline explain {
namespace {

/// How a kernel walks over a row's keys.
struct Tiling {
  Index keys;
  bool backwards;

  std::string describe() const { return fmt::format("tiles of {} keys{}", keys, backwards ? ", the last first" : ""); }
};

/// The usual tile sizes below `limit`, or in a widened search all the others.
std::vector<Index> tile_sizes(const Search& search, Index limit) {
  const std::vector<Index> usual{64, 128, 32, 16, 256, 512, 8};
  std::vector<Index> sizes = search.widened ? std::vector<Index>{1, 2, 4, 1024, 2048} : usual;
  for (const Index step : {16, 8, 10, 1}) {
    for (Index size = step; search.widened && size <= std::min<Index>(limit, step > 1 ? 512 : 128); size += step) {
      if (std::ranges::count(usual, size) + std::ranges::count(sizes, size) == 0) sizes.push_back(size);
    }
  }
  std::erase_if(sizes, [=](Index size) { return size >= limit; });
  return sizes;
}

std::vector<Tiling> tilings(const Search& search) {
  std::vector<Tiling> all;
  for (const Index size : tile_sizes(search, search.shape.kv_len)) all.insert(all.end(), {{size, false}, {size, true}});
  return all;
}

/// An online softmax over one row. Each step covers keys [begin, end), of which the row sees some.
struct OnlineRow {
  struct Step {
    Index begin;
    Index end;
    double top;  ///< The running maximum, with this step's keys.
  };
  std::vector<Step> steps;
  std::vector<double> p;  ///< exp(score - the running maximum of its step).
  double top = -infinity;

  OnlineRow(const RowCall& call, const Tiling& tiling) : p(call.scores()) {
    const Index tiles = ceil_div(call.key_count(), tiling.keys);
    for (Index tile = 0; tile < tiles; ++tile) {
      const Index begin = (tiling.backwards ? tiles - 1 - tile : tile) * tiling.keys;
      const std::span<double> keys(&p[begin], std::min(tiling.keys, call.key_count() - begin));
      const double own = vector_math::largest(keys);
      if (own == -infinity) continue;
      top = std::max(top, own);
      for (double& x : keys) x -= top;
      steps.push_back({begin, begin + std::ssize(keys), top});
    }
    vector_math::exponentiate(p, 0, p);
  }

  double mass(const Step& step) const { return std::reduce(p.begin() + step.begin, p.begin() + step.end); }
  /// The logarithm of all that each step's p is later rescaled by, if growths of the maximum under `least` are missed.
  std::vector<double> log_rescales(double least) const {
    std::vector<double> logs(steps.size());
    for (Index i = std::ssize(steps) - 1; i > 0; --i) {
      const double growth = steps[i].top - steps[i - 1].top;
      logs[i - 1] = logs[i] - (growth < least ? 0 : growth);
    }
    return logs;
  }
  double sum(double least_growth = 0) const {
    const std::vector<double> logs = log_rescales(least_growth);
    double total = 0;
    for (std::size_t i = 0; i < steps.size(); ++i) total += mass(steps[i]) * std::exp(logs[i]);
    return total;
  }
  /// Gives `call` the weights that p has once it is divided by `total`, which the sink joins.
  void finish(RowCall& call, double total, double least_growth = 0) {
    const std::vector<double> logs = log_rescales(least_growth);
    call.weights_lse = log_add(top + std::log(total), call.sink);
    for (std::size_t i = 0; i < steps.size(); ++i) {
      const double factor = std::exp(logs[i] + top - call.weights_lse);
      for (Index j = steps[i].begin; j < steps[i].end; ++j) p[j] *= factor;
    }
    call.weights = std::move(p);
  }
};

double truncated(double x, const FloatFormat& format) { return std::trunc(x / ulp(x, format)) * ulp(x, format); }

/// What was kept in 16 bits between tiles.
struct Accumulator {
  FloatFormat format;
  bool output;
  bool sum;
  bool every_operation;  ///< The rescaled total and the tile's own part are rounded too, before they are added.

  double add(double total, double part) const {
    return round_finite(every_operation ? round_finite(total, format) + round_finite(part, format) : total + part,
                        format);
  }
};

/// Shifts the row by what the accumulator's roundings do to it. P's own rounding is replayed only because it decides
/// theirs; its effect is left in, as the noise that it is.
ATTNPARITY_VECTORISED void replay_accumulator(RowCall& call, const Tiling& tiling, Accumulator kept,
                                              FloatFormat input) {
  OnlineRow row(call, tiling);
  const Index dim = std::ssize(call.got);
  std::vector<double> exact(dim);
  std::vector<double> rounded(dim);
  std::vector<double> part(dim);
  double exact_sum = 0;
  double rounded_sum = 0;
  double top = -infinity;
  const bool has_factors = call.has_value_factors();
  for (const OnlineRow::Step& step : row.steps) {
    throw_if_interrupted();
    const double rescale = std::exp(std::exchange(top, step.top) - step.top);
    const double mass = row.mass(step);
    exact_sum = exact_sum * rescale + mass;
    rounded_sum = kept.sum ? kept.add(rounded_sum * rescale, mass) : exact_sum;
    const Index count = step.end - step.begin;
    for (Index j = step.begin; j < step.end; ++j) row.p[j] = round_finite(row.p[j], input);
    for (Index j = step.begin; j < step.end && has_factors; ++j) row.p[j] *= call.value_factor(j);
    call.values->sum(step.begin, std::span(row.p).subspan(step.begin, count), part, true);
    for (Index c = 0; c < dim; ++c) exact[c] = exact[c] * rescale + part[c];
    for (Index c = 0; c < dim && kept.output; ++c) rounded[c] = kept.add(rounded[c] * rescale, part[c]);
  }
  if (!kept.output) rounded = exact;
  const double sink = std::exp(call.sink - top);
  call.shift.resize(dim);
  for (Index c = 0; c < dim; ++c) call.shift[c] = rounded[c] / (rounded_sum + sink) - exact[c] / (exact_sum + sink);
  call.got_lse -= std::log((rounded_sum + sink) / (exact_sum + sink));
}

/// Where each split begins, then Lk.
using Splits = std::vector<Index>;

std::vector<Splits> split_plans(const Search& search) {
  const Index keys = search.shape.kv_len;
  std::vector<Splits> plans;
  std::set<Splits> known;
  const auto add = [&](auto begin_of) {
    Splits plan{0};
    for (Index split = 1; plan.back() < keys; ++split) plan.push_back(std::min(begin_of(split), keys));
    if (plan.size() > 2 && known.insert(plan).second) plans.push_back(plan);
  };
  // A prefix and the rest: after the cache, or where the weights were found to change.
  std::vector<Index> seams{keys - search.shape.q_len};
  for (const KeyRun& run : search.key_runs) seams.insert(seams.end(), {run.begin, run.end});
  for (Index size = 1; size < keys && search.widened; size *= 2) seams.insert(seams.end(), {size, keys - size});
  for (const Index seam : seams) add([=](Index split) { return split == 1 && seam > 0 ? seam : keys; });
  for (const Index size : tile_sizes(search, keys)) add([=](Index split) { return split * size; });
  const auto [fewest, most] = search.widened ? std::pair(9, 32) : std::pair(2, 8);
  for (const Index tile : {1, 64, 128, 32, 16, 256}) {
    const Index tiles = ceil_div(keys, tile);
    for (Index count = fewest; count <= std::min<Index>(most, tiles); ++count) {
      add([=](Index split) { return split * ceil_div(tiles, count) * tile; });
      add([=](Index split) { return split * tiles / count * tile; });
      add([=](Index split) { return (split * (tiles / count) + std::min(split, tiles % count)) * tile; });
    }
  }
  return plans;
}

/// A split's weight is its mass to this power, over the sum of those. The right power is 1.
struct Merge {
  double power;
  bool counts_empty_splits;
  std::string_view how;
};

void merge_splits(RowCall& call, const Splits& splits, const Merge& merge) {
  call.weights = call.scores();
  std::vector<double> lses;
  double lse = -infinity;
  double total = -infinity;
  for (std::size_t split = 0; split + 1 < splits.size(); ++split) {
    const std::span<double> keys(&call.weights[splits[split]], splits[split + 1] - splits[split]);
    const double top = vector_math::largest(keys);
    const double sum = vector_math::exponentiate(keys, top == -infinity ? 0 : top, keys);
    const double normaliser = sum > 0 ? 1 / sum : 0;
    for (double& x : keys) x *= normaliser;
    lses.push_back(top + std::log(sum));
    lse = log_add(lse, lses.back());
    if (sum > 0 || merge.counts_empty_splits) total = log_add(total, sum > 0 ? merge.power * lses.back() : 0);
  }
  call.weights_lse = log_add(lse, call.sink);
  for (std::size_t split = 0; split < lses.size(); ++split) {
    if (lses[split] == -infinity) continue;
    const double factor = std::exp(merge.power * lses[split] - total + lse - call.weights_lse);
    for (Index j = splits[split]; j < splits[split + 1]; ++j) call.weights[j] *= factor;
  }
}

}  // namespace

void propose_missed_rescale(Search& search) {
  struct Missed {
    bool output;
    bool sum;
    std::string_view what;
  };
  const auto offer = [&](const Tiling& tiling, double least) {
    for (const Missed missed :
         {Missed{true, false, "The running output is not"}, Missed{false, true, "The running sum is not"},
          Missed{true, true, "Neither the running output nor its sum is"}}) {
      search.offer(fmt::format("{} rescaled when the maximum grows{}, with {}.", missed.what,
                               least < infinity ? fmt::format(" by less than {:.3g}", least) : "", tiling.describe()),
                   [=](RowCall& call) {
                     OnlineRow row(call, tiling);
                     row.finish(call, row.sum(missed.sum ? least : 0), missed.output ? least : 0);
                   });
    }
  };
  if (search.widened) {  // A kernel that rescales lazily has a round threshold, in base e or 2.
    using std::numbers::ln2;
    for (const double least : {0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 4.0, 8.0, ln2, 2 * ln2, 4 * ln2, 8 * ln2}) {
      for (const Index keys : {64, 128, 32}) offer({keys, false}, least);
    }
  }
  for (const Tiling& tiling : tilings(search)) offer(tiling, infinity);
}

void propose_split_merge(Search& search) {
  const bool masked = search.problem.mask().is_given();
  for (const Splits& splits : split_plans(search)) {
    for (const Merge merge : {Merge{0, false, "with equal weights"}, Merge{0, true, "with equal weights"},
                              Merge{std::numbers::log2e, false, "as if their base-2 LSEs were natural logarithms"},
                              Merge{std::numbers::ln2, false, "as if their natural LSEs were in base 2"}}) {
      if (merge.counts_empty_splits && !masked) continue;
      search.offer(fmt::format("{} splits of the keys, the first of {}, are merged {}.", splits.size() - 1, splits[1],
                               merge.how),
                   [=](RowCall& call) { merge_splits(call, splits, merge); });
    }
  }
}

void propose_truncation(Search& search) {
  const DType type = search.problem.dtype();
  if (!is_16_bit_float(type)) return;
  const FloatFormat format = float_format(type);
  const auto cut_output = [=](RowCall& call) {  // Cutting is rounding, after a move of half a step towards 0.
    call.shift = call.got;
    for (double& x : call.shift) x = std::isfinite(x) ? -std::copysign(ulp(x, format) / 2, x) : 0;
  };
  search.offer(fmt::format("The output is cut to {}, not rounded.", dtype_name(type)), cut_output);
  // Under any other tiling P loses as much on average, and the difference is noise like that of rounding.
  const std::vector<Tiling> walks{{64, false}, {search.shape.kv_len, false}};
  for (const bool also_output : {false, true}) {
    for (const Tiling& tiling : walks) {
      search.offer(
          fmt::format("{} cut to {}, not rounded.", also_output ? "P and the output are" : "P is", dtype_name(type)),
          [=](RowCall& call) {
            OnlineRow row(call, tiling);
            const double total = row.sum();
            for (double& p : row.p) p = truncated(p, format);
            row.finish(call, total);
            if (also_output) cut_output(call);
          });
    }
  }
}

void propose_low_precision_weights(Search& search) {
  const DType type = search.problem.stored().v.dtype();
  if (!is_fp8(type) || search.failure.profile.has(Site::fp8_weights)) return;
  std::vector<Tiling> walks = tilings(search);
  if (!search.widened) walks.insert(walks.begin(), {search.shape.kv_len, false});
  for (const Tiling& tiling : walks) {
    for (const double factor : {256, 448, 1}) {
      const auto edit = [=](RowCall& call) {
        OnlineRow row(call, tiling);
        const double total = row.sum();
        for (double& p : row.p) p = round_to(p * factor, type) / factor;
        row.finish(call, total);
      };
      search.offer(fmt::format("P is rounded to {} for its product with V.", dtype_name(type)), edit, Proof::replay);
    }
  }
}

void propose_low_precision_accumulator(Search& search) {
  const DType input = search.problem.dtype();
  std::vector<Tiling> walks = tilings(search);
  if (!search.widened) walks.insert(walks.end(), {{search.shape.kv_len, false}, {1, false}});
  for (const Tiling& tiling : walks) {
    for (const DType type : narrow_types(input)) {
      if (input == DType::bf16 && type == DType::fp16) continue;  // It would be lost in bf16's own noise.
      const FloatFormat format = float_format(type);
      for (const Accumulator kept : {Accumulator{format, true, false, false}, Accumulator{format, false, true, false},
                                     Accumulator{format, true, true, false}, Accumulator{format, true, false, true}}) {
        const std::string_view what = !kept.sum ? "output is" : kept.output ? "output and sum are" : "sum is";
        search.offer(
            fmt::format("The running {} kept in {} between {}.", what, dtype_name(type), tiling.describe()),
            [=, &search](RowCall& call) {
              search.effort.spend(2 + 24 / static_cast<double>(tiling.keys));
              replay_accumulator(call, tiling, kept, float_format(input));
            },
            Proof::replay);
      }
    }
  }
}

}  // namespace attnparity::inline explain

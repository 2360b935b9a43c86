// If the weights w of a run of keys are multiplied by 1 + d, a row's output g is no longer o, and
//   g - o = d x sum over the run of w_j (v_j - g).
// That is Dv equations for each row, linear in d, and with running sums of the terms any run is tried in O(Dv).
// Runs are added greedily, each for as long as it saves more nats of misfit than it takes to write down.
#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "framework/base/core/allocation.hpp"
#include "framework/base/linalg/vectorised.hpp"
#include "framework/explain/diagnosis/key_runs.hpp"

namespace attnparity::inline explain {
namespace {

using enum KeyRun::Anchor;

/// One row's equations, in units of its noise, once `runs` are applied.
struct KeyEquations {
  const RowCall& call;
  KeySpan seen;
  std::vector<double> error;
  double energy = 0;
  /// Of the visible keys and the hidden, [Lk + 1, Dv + 1]: the sums of the terms before each key, and of the weights.
  std::array<BulkVector<double>, 2> sums;

  KeyEquations(const WeighedRow& row, const KeyRuns& runs) : call(row.call), seen(span_of(call.visible)) {
    fill(row, runs);
  }

  ATTNPARITY_VECTORISED void fill(const WeighedRow& row, const KeyRuns& runs) {
    RowCall edited = call;
    reweigh(edited, runs);
    Misfit misfit;
    energy = misfit.of(row, edited);
    error = std::move(misfit.residuals);
    const std::vector<std::uint8_t> visible =
        std::exchange(edited.visible, std::vector<std::uint8_t>(call.key_count(), 1));
    edited.hide_padding();
    const std::vector<double> scores = edited.scores();
    const std::size_t dim = call.got.size();
    for (const int hidden : {0, 1}) {
      if (std::ranges::count(call.visible, 1 - hidden) == 0) continue;
      sums[hidden].resize((call.key_count() + 1) * (dim + 1));
      for (Index j = 0; j < call.key_count(); ++j) {
        const bool counts = visible[j] != hidden && call.visible[j] != hidden && !std::isnan(scores[j]);
        const double weight = counts ? std::exp(scores[j] - misfit.prediction.lse) : 0;
        const double* before = &sums[hidden][j * (dim + 1)];
        double* after = &sums[hidden][(j + 1) * (dim + 1)];
        if (weight == 0) {
          std::copy_n(before, dim + 1, after);
          continue;
        }
        const std::span<const double> value = call.value(j);
        const double factor = call.value_factor(j);
        for (std::size_t c = 0; c < dim; ++c)
          after[c] = before[c] + weight * (factor * value[c] - call.got[c]) * row.precision[c];
        after[dim] = before[dim] + weight;
      }
    }
  }
};

/// What it takes to write a run down, less what all runs take. Round bounds are the likelier, and the cheaper.
double cost_nats(const KeyRun& run, Index keys) {
  const bool is_open = run.begin == -KeyRun::open || run.end == KeyRun::open;
  const Index bounds = run.begin | run.end | static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(keys)));
  const auto grain = static_cast<double>(bounds & -bounds);
  const double length = is_open ? 1 : static_cast<double>(run.end - run.begin) / grain;
  // There are some 16 anchors and 64 periods, and a factor has three digits.
  const double choices = (run.anchor != zero ? 16 : 1) * (run.period > 0 ? 64 : 1) * (run.is_exact() ? 1 : 1000);
  return std::log(static_cast<double>(keys) / grain * length * length * choices);
}

class KeyFit {
 public:
  struct Candidate {
    KeyRun run;
    double saved_nats = -infinity;
  };

  KeyFit(const std::vector<WeighedRow>& rows, const KeyRuns& others)
      : keys_(rows[0].call.key_count()), dim_(std::ssize(rows[0].call.got)), sum_(dim_) {
    for (const WeighedRow& row : rows) rows_.emplace_back(row, others);
  }

  /// Any run holds an aligned block of a quarter of its length, from which polish() finds the rest.
  Candidate best_new_run() {
    std::vector<Candidate> seeds(8);  // The best so far. Their number trades time for reach: the judge decides.
    const auto seed = [&](KeyRun run) {
      for (const bool hidden : {false, true}) {
        run.hidden = hidden;
        const Candidate own = tried(run);
        if (!(own.saved_nats > seeds.back().saved_nats)) continue;
        seeds.insert(std::ranges::upper_bound(seeds, own.saved_nats, std::greater{}, &Candidate::saved_nats), own);
        seeds.pop_back();
      }
    };
    const auto [top, bottom] =
        std::ranges::minmax_element(rows_, {}, [](const auto& row) { return row.call.diagonal; });
    const Index lowest = top->call.diagonal;
    const Index highest = bottom->call.diagonal;
    const bool rows_see_the_same =
        std::ranges::all_of(rows_, [&](const auto& row) { return row.call.visible == rows_[0].call.visible; });
    for (Index size = 1; size < 2 * keys_; size *= 2) {
      for (Index at = 0; at < keys_; at += size) seed({at, at + size < keys_ ? at + size : KeyRun::open});
      for (Index at = -round_up(highest, size); at < keys_ - lowest && lowest < highest; at += size)
        seed({.begin = at, .end = at + size, .anchor = query});
      for (const KeyRun::Anchor anchor : {query, first, end}) {
        for (const Index tile : {1, 16, 32, 64, 128}) {
          // Where the anchor is the same in every row, positions say it more plainly.
          if (anchor == query ? lowest / tile == highest / tile : rows_see_the_same) continue;
          for (const Index at : {-size, Index{0}})
            seed({.begin = at, .end = at + size, .anchor = anchor, .tile = tile});
        }
      }
      for (const Index nth : {2, 3, 4, 5, 6, 7, 8, 16, 32, 64, 128}) {  // Of a long period, only the ends are tried.
        for (Index phase = 0; phase < nth && nth * size < keys_; phase += nth > 8 ? nth - 1 : 1)
          seed({.begin = phase * size, .end = (phase + 1) * size, .period = nth * size});
      }
    }
    // A part of a run that holds most of the weight is a poor seed, so those that reach an end are tried whole.
    for (Index step = ceil_div(keys_, 64), at = step; at < keys_; at += step) {
      seed({0, at});
      seed({at, KeyRun::open});
    }
    for (Candidate& candidate : seeds) candidate = polish(candidate.run);
    return std::ranges::max(seeds, {}, &Candidate::saved_nats);
  }

  /// Moves either bound by powers of two, and to their multiples, for as long as that helps.
  Candidate polish(const KeyRun& start) {
    Candidate best = tried(start);
    for (double before = -infinity; std::exchange(before, best.saved_nats) < best.saved_nats;) {
      for (Index step = 1; step < 2 * keys_; step *= 2) {
        for (Index KeyRun::* bound : {&KeyRun::begin, &KeyRun::end}) {
          const Index at = std::clamp(best.run.*bound, -keys_, keys_);
          for (const Index to : {at - step, at + step, at & -step, (at & -step) + step}) {
            KeyRun run = best.run;
            run.*bound = std::abs(to) < keys_ ? to : to < 0 ? -KeyRun::open : KeyRun::open;
            if (const Candidate moved = tried(run); moved.saved_nats > best.saved_nats) best = moved;
          }
        }
      }
    }
    return best;
  }

 private:
  /// With the best factor: 0, 2, 1 for hidden keys, or that of least squares.
  Candidate tried(KeyRun run) {
    Candidate best{run};
    if (run.begin >= run.end || (run.anchor == zero && run.begin < 0) || (run.period > 0 && run.end > run.period))
      return best;
    const auto noise = static_cast<double>(dim_);
    double along = 0;
    double size = 0;
    projections_.clear();
    for (const KeyEquations& row : rows_) {
      if (!project(row, run)) continue;
      along += projections_.back().along / (noise + row.energy);
      size += projections_.back().size / (noise + row.energy);
    }
    if (projections_.empty()) return best;
    // Rounding a score of up to 16 to bf16 changes a weight by up to 1/16, so less than that is no fault of the keys.
    // Nor does it set a factor apart from 0.
    for (const double d : {-1.0, 1.0, along / size < -15.0 / 16 ? -1 : along / size}) {
      run.factor = run.hidden ? d : 1 + d;
      if (!(run.factor >= 0) || std::abs(d) < 1.0 / 16) continue;
      double ratio = 1;  // Each row's own noise is estimated from what is left of it.
      for (const auto& [energy, own_along, own_size, mass] : projections_) {
        const double left = (energy - 2 * d * own_along + d * d * own_size) / ((1 + d * mass) * (1 + d * mass));
        // Where fp64 cannot resolve what weight is left, the row tells nothing.
        if (1 + d * mass > std::sqrt(fp64_format.epsilon)) ratio *= (noise + std::max(left, 0.0)) / (noise + energy);
      }
      const double saved = -noise / 2 * std::log(ratio) - cost_nats(run, keys_);
      if (saved > best.saved_nats) best = {run, saved};
    }
    return best;
  }

  /// False if the run has no weight in the row.
  ATTNPARITY_VECTORISED bool project(const KeyEquations& row, const KeyRun& run) {
    const BulkVector<double>& sums = row.sums[run.hidden ? 1 : 0];
    if (sums.empty()) return false;
    const Index width = dim_ + 1;
    double mass = 0;
    run.for_each(row.call, row.seen, [&](Index from, Index to) {
      const double own = sums[to * width + dim_] - sums[from * width + dim_];
      if (!(own > 0)) return;
      if (mass == 0) std::ranges::fill(sum_, 0);
      for (Index c = 0; c < width - 1; ++c) sum_[c] += sums[to * width + c] - sums[from * width + c];
      mass += own;
    });
    if (mass == 0) return false;
    projections_.push_back({row.energy, dot(sum_, row.error), sum_of_squares(sum_), mass});
    return true;
  }

  struct Projected {
    double energy;
    double along;
    double size;
    double mass;
  };
  Index keys_;
  Index dim_;
  std::vector<KeyEquations> rows_;
  std::vector<double> sum_;
  std::vector<Projected> projections_;
};

}  // namespace

KeyRuns fit_key_runs(std::vector<WeighedRow> rows, Effort& effort) {
  // A row that holds 0 has lost every key, or none was stored. The sums take at most 32 MB, or 128 MB for the first
  // four rows, or one row's.
  std::erase_if(rows, [](const WeighedRow& row) { return sum_of_squares(row.call.got) == 0; });
  if (rows.empty()) return {};
  const Index in_memory = (Index{1} << 23) / (rows[0].call.key_count() * std::ssize(rows[0].call.got));
  rows.resize(std::clamp<Index>(std::max(in_memory / 4, std::min<Index>(in_memory, 4)), 1, std::ssize(rows)));
  constexpr double five_sigma_nats = 5.0 * 5 / 2;
  const auto equations = static_cast<double>(rows.size() * rows[0].call.got.size());
  KeyRuns runs;
  for (int round = 0; round < 6 && (round == 0 || effort.is_left()); ++round) {  // More would not be read.
    effort.spend(static_cast<double>(200 + rows.size() * (50 + 8 * runs.size())));
    const auto [run, saved_nats] = KeyFit(rows, runs).best_new_run();
    // It must beat chance, and remove a share of the energy like that of each of 6 runs, of which half is found.
    if (!(saved_nats > std::max(five_sigma_nats, equations / 2 / 12))) break;
    runs.push_back(run);
    for (std::size_t turn = 2 * runs.size(); turn > 0 && runs.size() > 1; --turn) {  // Each again, given the others.
      const KeyRun old = runs.front();
      runs.erase(runs.begin());
      const auto again = KeyFit(rows, runs).polish(old);
      if (again.saved_nats > 0) runs.push_back(again.run);
    }
  }
  // One factor on every key is a fault of the sink.
  std::erase_if(runs, [](const KeyRun& run) {
    return !run.hidden && run.begin <= 0 && run.end == KeyRun::open && run.anchor == zero;
  });
  std::ranges::stable_sort(runs, {}, [](const KeyRun& run) { return std::pair(run.factor, run.begin); });
  return runs;
}

}  // namespace attnparity::inline explain

#include "scenarios/covering_array.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "framework/base/core/error.hpp"
#include "framework/base/core/random.hpp"

namespace attnparity {
namespace {

using Row = std::vector<Index>;

constexpr Index most_combinations = 50'000;
constexpr Index tries_per_row = 12;

/// Some of the factors, and which combinations of their levels no row has yet.
struct Subset {
  std::vector<Index> factors;
  std::vector<bool> open;
};

/// Builds one row at a time: it takes an open combination, and sets the other factors to close as many more as it can.
class Coverer {
 public:
  Coverer(const Row& level_counts, Index strength) : level_counts_(level_counts) {
    std::vector<bool> chosen(strength, true);
    chosen.resize(level_counts.size());
    do {
      add_subset(chosen);
    } while (std::prev_permutation(chosen.begin(), chosen.end()));
  }

  std::vector<Row> rows() {
    std::vector<Row> rows;
    for (Subset& subset : subsets_) {
      for (Index combination = 0; combination < std::ssize(subset.open); ++combination) {
        if (!subset.open[combination]) continue;
        rows.push_back(best_row(subset, combination, Random(rows.size())));
        for (Subset& other : subsets_) other.open[combination_in(rows.back(), other)] = false;
      }
    }
    return rows;
  }

 private:
  void add_subset(const std::vector<bool>& chosen) {
    Subset subset;
    Index combinations = 1;
    for (Index factor = 0; factor < std::ssize(chosen); ++factor) {
      if (!chosen[factor]) continue;
      subset.factors.push_back(factor);
      combinations *= level_counts_[factor];
      if (total_ + combinations <= most_combinations) continue;
      throw InputError(fmt::format("the factors have over {} combinations to cover", most_combinations));
    }
    total_ += combinations;
    subset.open.assign(combinations, true);
    subsets_.push_back(std::move(subset));
  }

  Index combination_in(const Row& row, const Subset& subset) const {
    Index combination = 0;
    for (const Index factor : subset.factors) combination = combination * level_counts_[factor] + row[factor];
    return combination;
  }

  Index gain(const Row& row) const {
    return std::ranges::count_if(subsets_,
                                 [&](const Subset& subset) { return subset.open[combination_in(row, subset)]; });
  }

  /// Gives each factor outside `fixed` its best level in turn.
  void improve(Row& row, const Subset& fixed) const {
    for (Index factor = 0; factor < std::ssize(row); ++factor) {
      if (std::ranges::count(fixed.factors, factor) > 0) continue;
      Row other = row;
      for (other[factor] = 0; other[factor] < level_counts_[factor]; ++other[factor]) {
        if (gain(other) > gain(row)) row = other;
      }
    }
  }

  Row best_row(const Subset& fixed, Index combination, const Random& random) const {
    Row best;
    for (Index attempt = 0; attempt < tries_per_row; ++attempt) {
      Row row(level_counts_.size());
      for (Index i = 0; i < std::ssize(row); ++i) row[i] = random.stream(attempt).below(i, level_counts_[i]);
      Index rest = combination;
      for (const Index factor : fixed.factors | std::views::reverse) {
        row[factor] = rest % level_counts_[factor];
        rest /= level_counts_[factor];
      }
      improve(row, fixed);
      if (best.empty() || gain(row) > gain(best)) best = row;
    }
    return best;
  }

  Row level_counts_;
  std::vector<Subset> subsets_;
  Index total_ = 0;
};

}  // namespace

std::vector<std::vector<Index>> covering_array(const std::vector<Index>& level_counts, Index strength) {
  return Coverer(level_counts, strength).rows();
}

}  // namespace attnparity

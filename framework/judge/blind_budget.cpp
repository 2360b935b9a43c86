#include "framework/judge/blind_budget.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "framework/base/core/parallel.hpp"
#include "framework/base/linalg/vectorised.hpp"
#include "framework/judge/confirm.hpp"
#include "framework/judge/row_view.hpp"

namespace attnparity::inline judge {
namespace {

/// A share of the L2 norm of a head's reference. The coarsest honest rounding of P and of the output is allowed
/// z u / sqrt(3) + u of it, 2% in bf16, so nearly flat scores alone never reach this.
constexpr double far = 0.125;

/// One element in a wide budget is admitted by luck as often as not, and n of them once in 2^n. So heads too small to
/// bring that below alpha are taken together with the next.
Index heads_per_pool(const Evidence& evidence) {
  const auto elements = static_cast<Index>(std::ceil(-std::log2(evidence.alpha)));
  return ceil_div(elements, evidence.out.size(2) * evidence.dim());
}

Index pool_count(const Evidence& evidence) {
  return std::max<Index>(1, evidence.out.size(0) * evidence.out.size(1) / heads_per_pool(evidence));
}

/// The rows that see a key, of one head or one such pool of them. The last pool takes the rest.
class Head {
 public:
  Head(const Evidence& evidence, Index pool) : evidence_(evidence) {
    const Index length = evidence.out.size(2) * heads_per_pool(evidence);
    const Index end = pool + 1 == pool_count(evidence) ? evidence.row_count() : (pool + 1) * length;
    for (Index row = pool * length; row < end; ++row) {
      if (evidence.expectation.rows[row].visible_keys > 0) rows_.push_back(row);
    }
    for (const Index row : rows_) add_sizes(row * evidence.dim());
  }

  /// Whether its budget admits anything far away: by its streamed width, or as the output that passed shows.
  bool reaches_far(double max_abs) const {
    if (reach2_ > far * far * size2_) return true;
    return max_abs * max_abs * std::ssize(rows_) * evidence_.dim() > far * far * size2_ &&
           distance(evidence_.out) > far;
  }

  /// From the reference, as a share of its norm. The output's own rounding is left out: a head may underflow to 0.
  double distance(const Tensor& out) const {
    std::vector<double> values(evidence_.dim());
    double distance2 = 0;
    for (const Index row : rows_) {
      read_row(out, row, values);
      for (Index i = row * evidence_.dim(); const double value : values) {
        const double room = rounding_room(value, exact(i), evidence_.format);
        distance2 += std::pow(std::max(0.0, std::abs(value - exact(i++)) - room), 2);
      }
    }
    return std::sqrt(distance2 / size2_);
  }

  bool admits(const Tensor& out, const Batches& batches) const {
    const Evidence other{out,
                         evidence_.exact,
                         evidence_.expectation,
                         evidence_.refine,
                         evidence_.input,
                         evidence_.format,
                         evidence_.alpha};
    RowView view(other);
    std::vector<double> shares(rows_.size());
    std::ranges::transform(rows_, shares.begin(),
                           [&](Index row) { return view.load(row) ? view.measure().element : 0; });
    const Index worst = confirm(shares, batches, [&](std::span<const Index> suspects) {
      std::vector<Index> rows(suspects.size());
      std::ranges::transform(suspects, rows.begin(), [&](Index i) { return rows_[i]; });
      std::vector<double> refined_shares;
      for (const RefinedRow& refined : evidence_.refine(rows)) {
        view.load(rows[refined_shares.size()]);
        view.use(refined);
        refined_shares.push_back(view.measure().element);
      }
      return refined_shares;
    });
    return shares[worst] <= 1;
  }

 private:
  ATTNPARITY_VECTORISED void add_sizes(Index first) {
    const double* centre = evidence_.expectation.centre.data<double>() + first;
    const double* exact = evidence_.exact.data<double>() + first;
    const float* allowance = &evidence_.expectation.allowance[first];
    const Index dim = evidence_.dim();
    double size2 = 0;
    double reach2 = 0;
#pragma omp simd reduction(+ : size2, reach2)
    for (Index c = 0; c < dim; ++c) {
      const double reach = std::abs(centre[c] - exact[c]) + allowance[c];
      size2 += exact[c] * exact[c];
      reach2 += reach * reach;
    }
    size2_ += size2;
    reach2_ += reach2;
  }

  double exact(Index element) const { return evidence_.exact.data<double>()[element]; }

  const Evidence& evidence_;
  std::vector<Index> rows_;
  double size2_ = 0;
  double reach2_ = 0;
};

}  // namespace

std::optional<std::string> blind_budget(const Evidence& evidence, double max_abs,
                                        const std::function<Tensor()>& without_scores) {
  const Index heads = pool_count(evidence);
  std::vector<char> suspect(heads);
  parallel_for(heads, [&](Index head) { suspect[head] = Head(evidence, head).reaches_far(max_abs) ? 1 : 0; });
  if (std::ranges::count(suspect, 1) == 0) return std::nullopt;
  const Tensor flat = without_scores().to(evidence.out.dtype());
  const Batches batches = evidence.batches();
  for (Index number = 0; number < heads; ++number) {
    if (suspect[number] == 0) continue;
    const Head head(evidence, number);
    const double distance = head.distance(flat);
    if (!(distance > far && std::isfinite(distance)) || !head.admits(flat, batches)) continue;
    const Index first = number * heads_per_pool(evidence);
    return fmt::format(
        "In batch {}, head {}, the budget would also admit an output that ignores the scores, with a relative error "
        "of {:.2g}, so a pass would mean little. The profile's roundings erase the differences between the logits: "
        "use smaller ones, or a profile that rounds less.",
        first / evidence.out.size(1), first % evidence.out.size(1), distance);
  }
  return std::nullopt;
}

}  // namespace attnparity::inline judge

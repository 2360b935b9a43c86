#include "framework/explain/diagnosis/backward/gradients.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "framework/base/core/words.hpp"
#include "framework/explain/diagnosis/backward/residuals.hpp"
#include "framework/explain/diagnosis/backward/variants.hpp"
#include "framework/explain/diagnosis/location.hpp"

namespace attnparity::inline explain {
namespace {

/// A cause must take the error from twice its limit to within it: nearer the noise, many small changes would.
constexpr double clear_share = 2;
constexpr Index suspects_of_each_kind = 4;
/// A replay visits every pair of its heads, and the check only the visible pairs, of all heads. These two keep the
/// replays within about ten checks.
constexpr double most_replays = 6;
constexpr double replayed_pairs_per_visible = 16;

/// A gradient that the backend gave.
struct Judged {
  Gradient which;
  Result& result;
  GradientResiduals residuals;

  bool failed() const { return result.verdict == Verdict::fail; }
  /// By more than another profile is likely to explain. Trying them costs several checks.
  bool failed_grossly() const { return failed() && (result.stats.non_finite > 0 || result.stats.rel_l2 > 0.1); }
};

/// Tries variants on one KV head and its query heads: each on a few rows of dQ, and then on all three gradients.
class BackwardSearch {
 public:
  BackwardSearch(const Failure& failure, const std::vector<Judged>& gradients, Index group)
      : failure_(failure),
        gradients_(gradients),
        group_(group),
        replay_(failure, group / failure.shape().kv_heads),
        clues_{failure.problem(), replay_, failure.outputs.gradients.dq} {
    for (const Judged& gradient : gradients) {
      if (gradient.which == Gradient::dq) clues_.dq_passed = !gradient.failed();
      if (gradient.which == Gradient::dv || !gradient.failed()) continue;
      (gradient.which == Gradient::dq ? clues_.dq_gain : clues_.dk_gain) = gradient.residuals.gain(group);
      if (gradient.which == Gradient::dq) choose_suspects(gradient.residuals);
    }
  }

  std::vector<Cause> causes() {
    std::vector<Cause> found;
    Index replays = affordable_replays();
    for (const BackwardVariant& variant : backward_variants(clues_)) {
      if (std::ranges::count(found, variant.id, &Cause::id) > 0 || !fits_suspects(variant)) continue;
      if (replays-- == 0) break;
      if (!leaves_noise(variant)) continue;
      found.push_back({std::string(variant.id), variant.text + " With that one change, the rest is rounding noise."});
    }
    return found;
  }

 private:
  /// The worst rows, and as many that are spread evenly.
  void choose_suspects(const GradientResiduals& dq) {
    std::vector<Index> rows(dq.group_rows());
    std::iota(rows.begin(), rows.end(), group_ * dq.group_rows());
    std::ranges::stable_sort(rows, std::greater{}, [&](Index row) { return dq.row_shares()[row]; });
    const Index others = std::ssize(rows) - suspects_of_each_kind;
    const Index stride = std::max<Index>(others / suspects_of_each_kind, 1);
    for (Index rank = 0; rank < std::ssize(rows); rank += rank + 1 < suspects_of_each_kind ? 1 : stride) {
      clues_.suspects.push_back(RowId::of(rows[rank], failure_.shape()));
    }
  }

  Index affordable_replays() const {
    const Shape& shape = failure_.shape();
    double visible = 0;
    for (const RowExpectation& row : failure_.evidence().expectation.rows)
      visible += static_cast<double>(row.visible_keys);
    const double pairs = static_cast<double>(shape.q_heads) / shape.kv_heads * shape.q_len * shape.kv_len;
    return static_cast<Index>(std::min(most_replays, replayed_pairs_per_visible * visible / pairs));
  }

  bool fits_suspects(const BackwardVariant& variant) {
    const Shape& shape = failure_.shape();
    Leftover left;
    return std::ranges::all_of(clues_.suspects, [&](const RowId& at) {
      const PredictedRows dq = replay_.dq(replay_.read(at.h, at.i, variant), variant.kv_head(at.h, shape));
      left += gradients_.front().residuals.leftover((at.b * shape.q_heads + at.h) * shape.q_len + at.i, dq);
      return left.share(failure_.options.alpha) <= 1;
    });
  }

  bool leaves_noise(const BackwardVariant& variant) {
    const std::array<PredictedRows, 3> predicted = replay_.group(group_ % failure_.shape().kv_heads, variant);
    return std::ranges::all_of(gradients_, [&](const Judged& gradient) {
      const PredictedRows& rows = predicted[static_cast<std::size_t>(gradient.which)];
      return gradient.residuals.leftover(group_ * gradient.residuals.group_rows(), rows)
                 .share(failure_.options.alpha) <= 1;
    });
  }

  const Failure& failure_;
  const std::vector<Judged>& gradients_;  ///< In the order of Gradient.
  Index group_;                           ///< b * Hkv + the KV head.
  BackwardReplay replay_;
  BackwardClues clues_;
};

std::vector<Judged> judged_gradients(const Failure& failure, std::vector<Result>& results) {
  std::array<Budgets, 3> budgets = failure.oracle.gradient_budgets(
      budget_spec(failure.problem(), failure.profile, failure.options), failure.outputs.out);
  std::vector<Judged> gradients;
  for (const auto& [which, role, tensor, input] : gradient_tensors) {
    const auto result = std::ranges::find(results, role, &Result::tensor);
    const std::optional<Tensor>& got = failure.outputs.gradients.*tensor;
    if (!got || result == results.end()) continue;
    const Tensor& exact = (failure.oracle.exact_gradients().*tensor).value();
    gradients.push_back({which, *result, {failure, *got, exact, std::move(budgets[static_cast<std::size_t>(which)])}});
  }
  return gradients;
}

std::vector<Cause> explain(const Failure& failure, const std::vector<Judged>& gradients) {
  double worst = clear_share;
  std::optional<Index> group;
  for (const Judged& gradient : gradients) {
    const std::vector<double>& shares = gradient.residuals.group_shares();
    const auto largest = std::ranges::max_element(shares);
    if (!gradient.failed() || *largest <= worst) continue;
    worst = *largest;
    group = largest - shares.begin();
  }
  return group ? BackwardSearch(failure, gradients, *group).causes() : std::vector<Cause>{};
}

std::string locate(const Judged& gradient) {
  const std::vector<double>& shares = gradient.residuals.row_shares();
  const std::vector<Index> rows = Symptoms{shares, {}}.wrong_rows();
  if (rows.empty()) return "No one row is out of its budget: it is spread over many.";
  const Tensor& got = gradient.residuals.got();
  return fmt::format("It lies in {} of {} of {}: {}.", with_commas(std::ssize(rows)),
                     counted(std::ssize(shares), "row"), gradient.result.tensor,
                     describe_rows(rows, {.batch = got.size(0), .q_heads = got.size(1), .q_len = got.size(2)}));
}

}  // namespace

void diagnose_gradients(const Failure& failure, std::vector<Result>& results) {
  const auto failed = [&](Role role) {
    const auto result = std::ranges::find(results, role, &Result::tensor);
    return result != results.end() && result->verdict == Verdict::fail ? &*result : nullptr;
  };
  bool any = false;
  for (const GradientTensor& gradient : gradient_tensors) {
    Result* result = failed(gradient.role);
    if (result == nullptr) continue;
    if (failed(Role::out) != nullptr) {
      result->remarks.push_back(
          {RemarkTag::output_first, "The output fails too, and the gradients depend on it: mend that first."});
    } else {
      any = any || (failure.outputs.gradients.*gradient.tensor).has_value();
    }
  }
  if (!any) return;
  const std::vector<Judged> gradients = judged_gradients(failure, results);
  const std::vector<Cause> causes = explain(failure, gradients);
  for (const Judged& gradient : gradients) {
    if (!gradient.failed()) continue;
    gradient.result.causes = causes;
    if (causes.empty()) remark_unexplained(gradient.result, locate(gradient));
  }
}

}  // namespace attnparity::inline explain

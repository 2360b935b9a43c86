#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "framework/explain/diagnosis/misfit.hpp"
#include "framework/explain/diagnosis/sample.hpp"
#include "framework/explain/diagnosis/sub_problem.hpp"

namespace attnparity::inline explain {

/// A fault with all its parameters set.
struct Variant {
  std::string text;  ///< A sentence that says what the backend did.
  std::function<void(RowCall&)> edit;
  /// A replay of many roundings, each of which depends on the last. It cannot match to the last bit.
  bool approximate = false;
};

/// The edit of a fault that has one free parameter.
using Parametrised = std::function<void(RowCall&, double)>;

/// A variant that leaves only noise in the wide sample.
struct Explanation {
  std::string text;
  double misfit = 0;
  bool covers_lse = false;
};

/// Tries variants on a failure: each on a few rows, until one rules it out; then the best on the wide sample.
class Search {
 public:
  Search(const Failure& failure, const Symptoms& symptoms);

  // For hypotheses.
  const Problem& problem() const { return failure_.problem(); }
  const Shape& shape() const { return failure_.shape(); }
  const Tensor& out() const { return failure_.outputs.out; }
  CallReader& reader() { return reader_; }
  /// The worst rows whose output is finite, at most `count`.
  std::vector<const RowCall*> suspects(Index count) const;
  /// The worst row of the wide sample in each query head that it has.
  std::vector<RowCall> row_of_each_head();
  /// The x at which `edit` fits the suspects best, by Gauss-Newton from the best of `starts`. A change of 1 in x
  /// should be a large one.
  double fit(const Parametrised& edit, std::span<const double> starts);
  /// Offer the plainest variants first: a later one wins only if it fits clearly better.
  void offer(Variant variant);
  /// Whether to offer unusual tile sizes instead of the usual ones.
  bool widened() const { return widened_; }

  // For the diagnosis.
  /// The best of the variants offered since the last call, if it is confirmed.
  std::optional<Explanation> conclude();
  /// From now on, offers are dropped once the search has cost several checks.
  void widen() { widened_ = true; }
  /// Whether `misfit` is below `other` by more than chance, in the wide sample.
  bool clearly_better(double misfit, double other) const;
  /// What the variant that came closest explains and what it leaves, if it explains much.
  std::optional<std::string> partial_explanation();
  /// The wide sample, unedited; nothing if an output there is not finite.
  std::optional<SubProblem> unedited_sample();

 private:
  struct Survivor {
    Variant variant;
    double misfit;
  };

  const std::vector<WeighedRow>& wide();
  /// Over the first `rows` suspects, or until the sum of their squares, which it returns, reaches `limit`.
  double residuals_at(const Parametrised& edit, double x, std::vector<double>& residuals, std::size_t rows,
                      double limit);
  double misfit_of(const WeighedRow& row, const Variant& variant);
  std::optional<double> screen(const Variant& variant);
  std::optional<Explanation> confirm(const Variant& variant);

  const Failure& failure_;
  const Symptoms& symptoms_;
  Sample sample_;
  CallReader reader_;
  Misfit misfit_;
  std::vector<WeighedRow> screen_;  ///< The suspects, the controls, then each row that has refuted a variant.
  std::vector<WeighedRow> wide_;
  std::vector<Survivor> survivors_;
  std::optional<Variant> closest_;
  Index closest_rows_ = 0;
  double best_confirmed_ = infinity;  ///< The least misfit of a confirmed variant, in the wide sample.
  RowCall edited_;
  bool widened_ = false;
};

}  // namespace attnparity::inline explain

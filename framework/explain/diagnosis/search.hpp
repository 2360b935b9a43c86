#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "framework/explain/diagnosis/hypotheses.hpp"
#include "framework/explain/diagnosis/key_runs.hpp"

namespace attnparity::inline explain {

using Edit = std::function<void(RowCall&)>;
/// The edit of a fault that has one free parameter.
using Parametrised = std::function<void(RowCall&, double)>;

enum class Proof {
  judge,   ///< The judge passes the rows that it changes, and the others.
  fitted,  ///< As `judge`, but it has a free number, which takes up a part of any error.
  replay,  ///< It has many roundings, each of which depends on the last, and cannot match to the last bit.
  blanks,  ///< As `judge`, but it may leave nothing to judge.
};

/// A fault with all its parameters set.
struct Guess {
  const Hypothesis* hypothesis;
  std::string text;  ///< A sentence that says what the backend did.
  Edit edit;
  Proof proof;
  double misfit = 0;  ///< What it leaves, in the rows on which it was last tried.
  double gain = 0;    ///< The mean logarithm of the factor by which it lowers the misfit of a row of the screen.
  bool covers_lse = false;
};

/// Tries guesses on a failure: each on a few rows, the screen, until one rules it out; then the best on the sample.
class Search {
 public:
  Search(const Failure& failure, const Symptoms& symptoms);

  const Failure& failure;
  const Symptoms& symptoms;
  const Problem& problem;
  const Shape& shape;
  CallReader reader;
  Effort effort;          ///< Offers are dropped once none is left.
  KeyRuns key_runs;       ///< Empty until they have been fitted.
  bool widened = false;   ///< Whether to offer unusual tile sizes instead of the usual ones.
  bool confined = false;  ///< Whether a guess is left out of the right rows that it would harm.

  /// The misfit above which one of the sample's rows is wrong.
  double noise_limit() const;
  const std::vector<WeighedRow>& sample() const { return rows_; }
  /// The screen's finite rows that are wrong, or else all of those, with the assumed fault in them.
  std::vector<WeighedRow> suspects() const;
  /// Fits `key_runs` to the suspects, unless there are no more of those than last time. Returns whether it did.
  bool fit_keys();
  /// The x at which `edit` fits best, by Gauss-Newton from the best of `starts`. A change of 1 should be a large one.
  double fit(const Parametrised& edit, std::span<const double> starts);
  /// Offer the plainest variants first: a later one wins only if it fits clearly better.
  void offer(std::string text, Edit edit, Proof proof = Proof::judge);

  /// The best of the hypothesis's offers, if it leaves only noise.
  std::optional<Guess> test(const Hypothesis& hypothesis);
  /// From now on, guesses are tried together with this fault, if any, and each hypothesis's closest is kept.
  void assume(std::optional<Guess> fault);
  /// The best first.
  const std::vector<Guess>& closest() const { return closest_; }
  /// Whether a guess has removed enough of the error to be judged, since the last assume().
  bool has_come_close() const { return least_judged_ < infinity; }
  /// The misfit that the guess leaves in a row.
  double left_by(const Guess& guess, const WeighedRow& row);
  /// Whether `misfit` is below `other` by more than chance, in this many rows.
  bool clearly_better(double misfit, double other, std::size_t rows) const;
  /// Whether the judge passes the sample as it is.
  bool sample_is_noise() const { return sample_is_finite() && finite_rows_are_noise(); }
  /// Whether NaN and infinity are all that is wrong with it.
  bool sample_is_only_spoilt() const { return !sample_is_finite() && finite_rows_are_noise(); }

 private:
  bool sample_is_finite() const;
  bool finite_rows_are_noise() const;
  bool apply(const Guess& guess, const RowCall& call);
  bool screen(Guess& guess);
  bool confirm(Guess& guess);
  bool may_be_noise(const Guess& guess, double misfit, double baseline, std::size_t rows) const;

  std::vector<WeighedRow> rows_;
  std::vector<const WeighedRow*> screen_;
  std::optional<Guess> assumed_;
  const Hypothesis* hypothesis_ = nullptr;
  std::vector<Guess> survivors_;
  std::vector<Guess> closest_;
  bool keeps_closest_ = false;
  std::size_t fitted_suspects_ = 0;
  double least_judged_ = infinity;  ///< The least misfit that the judge has been given.
  Misfit misfit_;
  RowCall edited_;
};

/// The 16-bit types in which a kernel for inputs of `dtype` may keep a number, the likelier first.
inline std::vector<DType> narrow_types(DType dtype) {
  return dtype == DType::fp16 ? std::vector{DType::fp16, DType::bf16} : std::vector{DType::bf16, DType::fp16};
}

}  // namespace attnparity::inline explain

#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "framework/harness/trial.hpp"
#include "framework/oracle/oracle.hpp"

namespace attnparity {

/// At least `wanted` of `q_len` queries, in ascending order, or all if that leaves none out. They are runs of 32: the
/// first, the last, and seeded ones, half of which lie on the two sides of an edge between tiles.
std::vector<Index> sample_queries(Index q_len, Index wanted);

/// Judges those queries of every head, with one reference for all outputs, and each result says that it is of a sample.
/// NaN, infinity and outputs beyond the range of V are still sought in every row, and some of the rows that hold them
/// join the sample. dK and dV, which sum over every query, are unsupported unless they hold any.
class RowSample {
 public:
  /// Nothing if no sample is `wanted`, or it would leave no row out.
  static std::optional<RowSample> of(const Problem& problem, const OracleFactory& make_oracle,
                                     std::optional<Index> wanted);

  /// As the functions of these names. The backend still computes every row.
  std::vector<Result> judge(const Profile& profile, const Outputs& outputs) const;
  Trial run_trial(Backend& backend, const CaseLabel& label) const;

 private:
  using Judge = std::function<std::vector<Result>(Oracle&, const Outputs&)>;

  RowSample(const Problem& problem, const OracleFactory& make_oracle, std::vector<Index> queries);

  /// The results for `outputs`, from those that `judge_part` gives for a part of them.
  std::vector<Result> results_for(const Outputs& outputs, const Judge& judge_part) const;

  Problem problem_;
  OracleFactory make_oracle_;
  std::vector<Index> queries_;
  std::unique_ptr<Oracle> oracle_;  ///< In its problem, the other queries see no key.
};

}  // namespace attnparity

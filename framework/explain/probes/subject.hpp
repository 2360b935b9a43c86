#pragma once

#include <memory>
#include <optional>

#include "framework/call/problem/edits.hpp"
#include "framework/explain/diagnosis/failure.hpp"

namespace attnparity::inline explain {

/// One call of a backend, judged.
struct Observation {
  std::shared_ptr<Oracle> oracle;
  Profile profile;
  Outputs outputs;
  std::vector<Result> results;  ///< `out` comes first.

  const Problem& problem() const { return oracle->problem(); }
  /// Null if that tensor was not judged.
  const Result* result(const TensorId& tensor) const;
  bool fails(const TensorId& tensor = Role::out) const;
  /// An inconclusive result neither passes nor fails.
  bool passes(const TensorId& tensor = Role::out) const;
  /// Of the element that used most of its budget.
  RowId worst_row() const;
};

/// A backend under investigation, with a bound on what may be asked of it.
class Subject {
 public:
  struct Allowance {
    Index calls = 0;
    double work = 0;  ///< As work_of() counts it.
  };

  Subject(Backend& backend, const OracleFactory& make_oracle) : backend_(backend), make_oracle_(make_oracle) {}

  /// Replaces what is left of the last allowance.
  void allow(const Allowance& allowance);
  /// Nothing if the backend refuses the problem, the allowance does not cover it, or the backend has ever crashed.
  std::optional<Observation> observe(const Problem& problem);
  /// Whether it was observed, and that tensor passed.
  bool passes(const Problem& problem, const TensorId& tensor = Role::out);
  /// What diagnosis from the outputs alone names for that tensor.
  std::vector<Cause> causes(const std::optional<Observation>& observation, const TensorId& tensor) const;

  Index calls() const { return calls_; }
  /// Whether the present allowance has turned a call down.
  bool ran_out() const { return ran_out_; }
  /// A sentence on the call that crashed, if one did.
  const std::optional<std::string>& crash() const { return crash_; }

 private:
  Backend& backend_;
  const OracleFactory& make_oracle_;
  Allowance left_;
  Index calls_ = 0;
  bool ran_out_ = false;
  std::optional<std::string> crash_;
};

/// Whether descales or dropout stand between the weights and the output, so that a probe cannot read the one from the
/// other.
inline bool scales_values(const Problem& problem) { return problem.dropout() || is_scaled(problem.stored()); }

// Probes keep the shapes, the strides and the mask, and have no dout.

/// With the strides of `view`.
inline Tensor filled(const Tensor& view, double x) { return stored_like(view, Tensor::full(DType::fp64, {1}, x)); }
/// `values` broadcasts to V's shape.
Problem with_values(const Problem& problem, const Tensor& values);
/// Q = 0 and no score terms: a row weighs alike all the keys that it sees.
Problem with_equal_scores(const Problem& problem);

}  // namespace attnparity::inline explain

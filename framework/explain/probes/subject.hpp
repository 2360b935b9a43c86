#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "framework/judge/oracle.hpp"
#include "framework/judge/result.hpp"

namespace attnparity::inline explain {

/// One call of a backend, judged.
struct Observation {
  std::shared_ptr<Oracle> oracle;
  Profile profile;
  Outputs outputs;
  std::vector<Result> results;  ///< `out` comes first.

  const Problem& problem() const { return oracle->problem(); }
  const Expectation& expectation() const;
  /// Null if that tensor was not judged.
  const Result* result(const TensorId& tensor) const;
  bool fails(const TensorId& tensor = Role::out) const;
  /// An inconclusive result neither passes nor fails.
  bool passes(const TensorId& tensor = Role::out) const;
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
  /// What diagnosis from the outputs alone names for that tensor.
  std::vector<Cause> causes(const Observation& observation, const TensorId& tensor) const;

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

bool names(const std::vector<Cause>& causes, std::string_view id);

}  // namespace attnparity::inline explain

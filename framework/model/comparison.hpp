#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "framework/harness/comparison.hpp"
#include "framework/model/near_tie.hpp"
#include "framework/model/propagation.hpp"

namespace attnparity {

/// An attention implementation that the caller runs.
struct ModelImplementation {
  std::string name;
  std::string device;
  Profile profile;
};

struct ModelSpec {
  std::string name;
  std::vector<std::string> layers;  ///< The module behind each attention call of a forward pass.
  std::vector<ModelImplementation> implementations;
  OracleFactory make_oracle;  ///< For the diagnosis of failures.
  Closeness closeness = {};
};

/// Which attention call of a model.
struct CallPlace {
  Index layer = 0;
  std::optional<Index> step = {};  ///< In decoding. Step 0 reads the prompt.
};

/// Collects what a caller measures while it runs a model, judges it, and makes the report. A name that the spec lacks
/// throws InputError.
class ModelComparison {
 public:
  explicit ModelComparison(ModelSpec spec);

  /// Judges one call against the oracle's problem. The report keeps one result for each implementation and layer, and
  /// one more for decoding: the first failure, or else the worst.
  Verdict judge_call(const std::string& name, const CallPlace& place, const Attempt& attempt, Oracle& oracle);
  /// Judges the dq, dk and dv of one call against the oracle's problem, which has a dout. Call it before decoding.
  void judge_gradients(const std::string& name, Index layer, const Attempt& attempt, Oracle& oracle);
  /// In the order of ModelRecord::gradients.
  void add_gradients(ModelGradients gradients) { record_.gradients.push_back(std::move(gradients)); }
  /// For a call that has been judged: `seen` is true where a key was measured to reach the output, and has the
  /// shape of `intended`. A difference fails the call, even if these inputs gave that key no weight.
  void judge_mask(const std::string& name, const CallPlace& place, const Mask& intended, const Tensor& seen);
  /// Outputs for the same inputs, with 0 in the rows of padding.
  void add_isolated_pairs(Index layer, const std::vector<BackendOutput>& outputs);

  /// The implementation took this many greedy steps.
  void add_decoding(const std::string& name, Index steps);
  /// Call it once every call is judged. `logits` has no `passed` runs yet: `a` and `b` join it if they passed.
  void add_divergence(const Divergence& flip, StepLogits logits, const Tensor& a, const Tensor& b);

  /// The caller fills in the provenance and the notes.
  Report report(const Propagation& propagation) const;

 private:
  /// Whether in decoding, the layer, the implementation's position, and the name of a gradient or nothing for the
  /// output: the order of the report.
  using ResultKey = std::tuple<bool, Index, std::size_t, std::string>;

  static ResultKey key_of(std::size_t position, const CallPlace& place, const std::string& tensor = "out");

  std::size_t position_of(const std::string& name) const;
  std::vector<Result> judged(std::size_t position, const CallPlace& place, const Attempt& attempt,
                             Oracle& oracle) const;
  void keep(std::size_t position, const CallPlace& place, Result result);
  bool always_passed(const std::string& name) const;

  ModelSpec spec_;
  ModelRecord record_;
  std::map<ResultKey, Result> results_;
  Report pairs_;
};

}  // namespace attnparity

#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "framework/explain/investigate.hpp"
#include "reference/reference.hpp"

// For tests of the explain layer.

namespace attnparity::testing {

/// A backend of the default profile, whose output is a function of the call.
class FunctionBackend final : public Backend {
 public:
  using Function = std::function<Tensor(const Problem&)>;

  explicit FunctionBackend(Function function, Features features = all_features())
      : function_(std::move(function)), features_(std::move(features)) {}

  std::string name() const override { return "function"; }
  std::string device() const override { return "cpu"; }
  Profile profile() const override { return {}; }
  Features features() const override { return features_; }
  Outputs run(const Problem& problem) override { return {function_(problem)}; }

 private:
  Function function_;
  Features features_;
};

/// A line for each cause, after its id, and for each remark.
inline std::string said(const Result& result) {
  std::string text;
  for (const Cause& cause : result.causes) text += cause.id + ": " + cause.text + "\n";
  for (const Remark& remark : result.remarks) text += remark.text + "\n";
  return text;
}

struct Investigated {
  Result result;  ///< Of the output.
  std::optional<Problem> small;
};

inline Investigated investigated(Backend& backend, const Problem& problem) {
  const auto oracle = make_oracle(problem);
  Trial trial = run_trial(backend, *oracle, {});
  Investigated found;
  investigate(backend, *oracle, make_oracle, trial,
              {.on_small_case = [&](const SmallCase& small, Result&) { found.small = small.problem; }});
  found.result = trial.results.front();
  return found;
}

}  // namespace attnparity::testing

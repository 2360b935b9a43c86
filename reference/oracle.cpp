#include <list>
#include <utility>

#include "reference/reference.hpp"
#include "reference/refined_budget.hpp"
#include "reference/streamed_budget.hpp"

namespace attnparity {
namespace {

class TiledOracle final : public Oracle {
 public:
  explicit TiledOracle(Problem problem) : problem_(std::move(problem)) {}

  const Problem& problem() const override { return problem_; }

  const Outputs& exact() override {
    if (!exact_) exact_ = stream_outputs(problem_);
    return *exact_;
  }

  const Expectation& expectation(const BudgetSpec& spec) override {
    const NoiseModel model = noise_model(problem_, spec);
    for (const auto& [known_model, known] : expectations_) {
      if (known_model == model) return known;
    }
    Expectation& added = expectations_.emplace_back(model, stream_expectation(problem_, model)).second;
    if (!model.replays_scores()) {
      if (!exact_) exact_ = {added.centre, added.lse_centre};
      added.centre = exact_->out;  // The same bits; keep one copy.
    }
    return added;
  }

  std::vector<RefinedRow> refine(const BudgetSpec& spec, std::span<const Index> rows) override {
    return refine_rows(problem_, noise_model(problem_, spec), rows);
  }

 private:
  Problem problem_;
  std::optional<Outputs> exact_;
  std::list<std::pair<NoiseModel, Expectation>> expectations_;
};

class ReferenceBackend final : public Backend {
 public:
  std::string name() const override { return "reference"; }
  std::string device() const override { return "cpu"; }
  Profile profile() const override { return named_profile("exact"); }
  std::optional<std::string> unsupported(const Problem& /*problem*/) override { return std::nullopt; }

  Outputs run(const Problem& problem) override {
    const Outputs exact = stream_outputs(problem);
    return {exact.out.to(problem.dtype()), exact.lse->to(problem.dtype() == DType::fp64 ? DType::fp64 : DType::fp32)};
  }
};

}  // namespace

std::unique_ptr<Oracle> make_oracle(const Problem& problem) { return std::make_unique<TiledOracle>(problem); }

std::unique_ptr<Backend> make_reference_backend() { return std::make_unique<ReferenceBackend>(); }

}  // namespace attnparity

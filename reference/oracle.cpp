#include <list>
#include <map>
#include <utility>

#include "framework/call/problem/edits.hpp"
#include "reference/dequantised.hpp"
#include "reference/parameter_budget.hpp"
#include "reference/reference.hpp"
#include "reference/refined_budget.hpp"
#include "reference/refined_gradients.hpp"
#include "reference/streamed_budget.hpp"
#include "reference/streamed_gradients.hpp"

namespace attnparity {
namespace {

Gradients centres(const StreamedGradients& streamed) {
  return {streamed.expectations[0].centre, streamed.expectations[1].centre, streamed.expectations[2].centre};
}

class TiledOracle final : public Oracle {
 public:
  explicit TiledOracle(Problem problem, std::vector<Index> queries = {})
      : problem_(std::move(problem)), queries_(std::move(queries)) {}

  const Problem& problem() const override { return problem_; }

  std::unique_ptr<Oracle> of(const Problem& problem) const override { return std::make_unique<TiledOracle>(problem); }

  std::unique_ptr<Oracle> on_queries(std::vector<Index> queries) const override {
    return std::make_unique<TiledOracle>(problem_, std::move(queries));
  }

  const Outputs& exact() override {
    if (!exact_) exact_ = stream_outputs(problem_, queries_);
    return *exact_;
  }

  const Expectation& expectation(const BudgetSpec& spec) override {
    const NoiseModel model = noise_model(problem_, spec);
    for (const auto& [known_model, known] : expectations_) {
      if (known_model == model) return known;
    }
    Expectation& added =
        expectations_.emplace_back(model, stream_expectation(seen_in(model.replay), model, queries_)).second;
    if (!model.replay.any()) {
      if (!exact_) exact_ = {added.centre, added.lse_centre};
      added.centre = exact_->out;  // The same bits; keep one copy.
    }
    return added;
  }

  Tensor without_scores() override {
    ScoreTerms terms = problem_.terms();
    terms.scale = 0;
    return stream_outputs(with_terms(problem_, terms), queries_).out;
  }

  std::vector<RefinedRow> refine(const BudgetSpec& spec, std::span<const Index> rows) override {
    return refine_rows(seen_in(spec.replay), noise_model(problem_, spec), rows);
  }

  std::vector<std::vector<double>> replayed(std::span<const Replay> replays, std::span<const Index> rows) override {
    std::map<Dequantised, std::vector<Replay>> by_way;
    for (const Replay& replay : replays) by_way[replay.dequantised].push_back(replay);
    std::vector<std::vector<double>> centres(replays.size());
    for (const auto& [way, alike] : by_way) {
      std::vector<std::vector<double>> found = replay_rows(seen_in(alike[0]), alike, rows);
      for (std::size_t i = 0, next = 0; i < replays.size(); ++i) {
        if (replays[i].dequantised == way) centres[i] = std::move(found[next++]);
      }
    }
    return centres;
  }

  const Gradients& exact_gradients() override {
    if (!gradients_) gradients_ = centres(stream_gradients(problem_, {}, nullptr, queries_));
    return *gradients_;
  }

  std::array<Budgets, 3> gradient_budgets(const BudgetSpec& spec, const Tensor& out) override {
    const NoiseModel model = backward_noise_model(problem_, spec);
    const auto streamed = std::make_shared<const StreamedGradients>(stream_gradients(problem_, model, &out, queries_));
    if (!gradients_ && !model.replay.any()) gradients_ = centres(*streamed);
    const auto budgets = [&](Gradient gradient) -> Budgets {
      return {{streamed, &streamed->expectations[static_cast<int>(gradient)]},
              [problem = problem_, model, gradient, streamed](std::span<const Index> rows) {
                return refine_gradient_rows(problem, model, gradient, streamed->queries, rows);
              }};
    };
    return {budgets(Gradient::dq), budgets(Gradient::dk), budgets(Gradient::dv)};
  }

  Tensor exact_parameter_gradient(const std::string& name, const Dims& shape) override {
    Tensor gradient = Tensor::zeros(DType::fp64, shape);
    for_each_parameter_term({problem_, {}, std::nullopt, name, shape},
                            [&](const ParameterTerm& term) { gradient.data<double>()[term.element] += term.value(); });
    return gradient;
  }

  Budgets parameter_budgets(const BudgetSpec& spec, const Tensor& out, const std::string& name,
                            const Dims& shape) override {
    return budgets_of({problem_, backward_noise_model(problem_, spec), out, name, shape});
  }

 private:
  /// Valid until the next call.
  const Problem& seen_in(const Replay& replay) {
    const Dequantised& way = replay.dequantised;
    if (way == Dequantised{}) return problem_;
    if (!dequantised_ || dequantised_->first != way) dequantised_.emplace(way, as_dequantised(problem_, way));
    return dequantised_->second;
  }

  Problem problem_;
  std::optional<std::pair<Dequantised, Problem>> dequantised_;
  std::vector<Index> queries_;
  std::optional<Gradients> gradients_;
  std::optional<Outputs> exact_;
  std::list<std::pair<NoiseModel, Expectation>> expectations_;
};

class ReferenceBackend final : public Backend {
 public:
  std::string name() const override { return "reference"; }
  std::string device() const override { return "cpu"; }
  Profile profile() const override { return named_profile("exact"); }
  Features features() const override { return all_features(); }

  Outputs run(const Problem& problem) override {
    const Outputs exact = stream_outputs(problem);
    return {exact.out.to(problem.dtype()), exact.lse->to(problem.dtype() == DType::fp64 ? DType::fp64 : DType::fp32)};
  }

  Gradients backward(const Problem& problem, const Outputs& /*forward*/) override {
    const Gradients exact = centres(stream_gradients(problem, {}, nullptr));
    return {exact.dq->to(problem.dtype()), exact.dk->to(problem.dtype()), exact.dv->to(problem.dtype())};
  }
};

}  // namespace

std::unique_ptr<Oracle> make_oracle(const Problem& problem) { return std::make_unique<TiledOracle>(problem); }

std::unique_ptr<Backend> make_reference_backend() { return std::make_unique<ReferenceBackend>(); }

}  // namespace attnparity

#include "framework/judge/drawn_mask.hpp"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "framework/base/core/random.hpp"
#include "framework/judge/trial.hpp"
#include "reference/reference.hpp"
#include "scenarios/scenario.hpp"

namespace attnparity {
namespace {

using Catch::Matchers::ContainsSubstring;
using Counter = std::function<Index(Index b, Index h, Index i, Index j)>;

Index own_counter(Index b, Index h, Index i, Index j) { return ((b * 8 + h) * 1024 + i) * 1024 + j; }

/// The reference, on a mask whose draws are numbered by `counter`.
class DrawingKernel final : public Backend {
 public:
  Counter counter = own_counter;
  double rate_factor = 1;
  bool follows_seed = true;
  bool redraws_in_backward = false;

  std::string name() const override { return "drawing"; }
  std::string device() const override { return "cpu"; }
  Profile profile() const override { return {}; }
  Features features() const override { return {drawn_dropout, "packed", "alibi_slopes"}; }
  Outputs run(const Problem& problem) override { return reference_->run(drawn(problem, follows_seed ? 0 : ++calls_)); }
  Gradients backward(const Problem& problem, const Outputs& forward) override {
    return reference_->backward(drawn(problem, redraws_in_backward ? 1 : 0), forward);
  }

 private:
  Problem drawn(const Problem& problem, Index stream) const {
    const Dropout& dropout = problem.dropout().value();
    const Random random = Random(dropout.seed.value()).stream(stream);
    const auto [batch, heads, q_len, kv_len, lengths] = problem.shape().mask_shape();
    const Tensor kept = Tensor::zeros(DType::boolean, {batch, heads, q_len, kv_len});
    for (Index n = 0; n < batch * heads * q_len * kv_len; ++n) {
      const Index row = n / kv_len;
      kept.data<bool>()[n] = random.uniform(counter(row / q_len / heads, row / q_len % heads, row % q_len,
                                                    n % kv_len)) >= dropout.p * rate_factor;
    }
    return problem.with_dropout({dropout.p, kept});
  }

  std::unique_ptr<Backend> reference_ = make_reference_backend();
  Index calls_ = 0;
};

std::vector<Result> results_of(DrawingKernel& kernel, const std::vector<std::string>& overrides = {}) {
  const char* scenario =
      R"({"batch": 2, "heads": 2, "seq_len": 100, "head_dim": 32, "dropout": 0.1, "gradients": true})";
  return run_trial(kernel, *make_oracle(make_problem(parse_scenario(scenario, overrides))), {}).results;
}

TEST_CASE("a kernel is judged by the mask that it draws") {
  DrawingKernel kernel;
  for (const auto& overrides : std::vector<std::vector<std::string>>{{},
                                                                     {"dropout=0.8", "mask=causal"},
                                                                     {"packed=true", "lengths=empty", "batch=4"},
                                                                     {"alibi=true", "dtype=fp16"}}) {
    const std::vector<Result> results = results_of(kernel, overrides);
    CHECK(std::ranges::count(results, Verdict::pass, &Result::verdict) == 5);
  }
  kernel.redraws_in_backward = true;
  CHECK(std::ranges::count(results_of(kernel), Verdict::fail, &Result::verdict) == 3);
  kernel.follows_seed = false;
  CHECK(results_of(kernel).front().verdict == Verdict::unsupported);
}

TEST_CASE("a mask that repeats, or has another rate, fails") {
  const std::vector<std::pair<Counter, std::string>> faults{
      {[](Index, Index h, Index i, Index j) { return own_counter(0, h, i, j); }, "the next batch entry's"},
      {[](Index b, Index, Index i, Index j) { return own_counter(b, 0, i, j); }, "the head 1 further"},
      {[](Index b, Index h, Index i, Index j) { return own_counter(b, h, i % 64, j); }, "the row 64 further"},
      {[](Index b, Index h, Index i, Index j) { return own_counter(b, h, i, j % 48); }, "the key 48 further"},
      {[](Index b, Index h, Index i, Index j) { return own_counter(b, h, 0, i + j); }, "one key back"}};
  DrawingKernel kernel;
  for (const auto& [counter, words] : faults) {
    kernel.counter = counter;
    const Result result = results_of(kernel).front();
    CHECK(result.verdict == Verdict::fail);
    CHECK_THAT(result.reason, ContainsSubstring(words));
  }
  kernel.counter = own_counter;
  for (const double factor : {0.0, 0.8, 1.2, 9.0}) {
    kernel.rate_factor = factor;
    CHECK_THAT(results_of(kernel).front().reason, ContainsSubstring("With a dropout_p of 0.1, it drops"));
  }
}

TEST_CASE("one row, key or tile that dropout treats otherwise fails") {
  const Problem problem =
      make_problem(parse_scenario(R"({"batch": 2, "heads": 2, "seq_len": 70, "head_dim": 1, "dropout": 0.1})"));
  const auto flaw_with = [&](int axis, Index begin, Index end, double is_kept) {
    const Tensor kept = problem.dropout().value().kept.value().clone();
    const Tensor part = kept.sliced(axis, begin, end);
    part.assign(Tensor::full(DType::boolean, part.shape(), is_kept));
    return flaw_in_rate(problem, kept, 1e-6).value_or("none");
  };
  CHECK_THAT(flaw_with(3, 0, 1, 1), ContainsSubstring("drops 0% of 280 weights at key 0."));
  CHECK_THAT(flaw_with(3, 64, 70, 1), ContainsSubstring("at keys 64-69."));
  CHECK_THAT(flaw_with(2, 33, 34, 0), ContainsSubstring("at row"));
}

TEST_CASE("independent draws have no flaw, however few they are") {
  for (int seed = 0; seed < 200; ++seed) {
    const Problem problem = make_problem(parse_scenario(fmt::format(
        R"({{"seed": {}, "batch": 2, "heads": 3, "seq_len": {}, "head_dim": 1, "mask": "causal", "dropout": {}}})",
        seed, 1 + seed % 70, std::array{0.001, 0.1, 0.5, 0.97}[seed % 4])));
    for (const auto test : {flaw_in_rate, repeat_in_mask})
      CHECK(test(problem, problem.dropout().value().kept.value(), 1e-6) == std::nullopt);
  }
}

}  // namespace
}  // namespace attnparity

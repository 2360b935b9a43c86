#include <fmt/format.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_floating_point.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "framework/call/expression/score_evaluator.hpp"
#include "framework/call/problem/cut.hpp"
#include "framework/call/problem/edits.hpp"
#include "framework/call/score/fields.hpp"
#include "framework/call/score/program.hpp"
#include "reference/reference.hpp"
#include "tests/support/tensors.hpp"

namespace attnparity::testing {
namespace {

using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::WithinAbs;

const Shape shape{.batch = 2, .q_heads = 2, .kv_heads = 2, .q_len = 9, .kv_len = 70, .head_dim = 8, .value_dim = 8};

struct Evaluated {
  Bounded value;
  Bounded slope;
  int open_decisions;
};

Evaluated evaluate(const std::string& source, Bounded score, Index key = 0) {
  const ScoreMod mod(shape.mask_shape(), source);
  const ScoreArithmetic arithmetic{.reach = 3};
  expression::ScoreEvaluator evaluator;
  evaluator.run(mod.plan(), arithmetic, {0, 0, 0, {&key, 1}, {&score, 1}});
  evaluator.differentiate();
  return {evaluator.result(0), evaluator.slope(0), evaluator.open_decisions(0)};
}

Problem problem_with(const std::string& source, const std::map<std::string, Tensor>& tensors = {}) {
  return normal_problem(DType::fp32, shape, 1, {}, {.score_mod = ScoreMod(shape.mask_shape(), source, tensors)});
}

TEST_CASE("each function's slope is its derivative, and its widths hold what an error in the score does") {
  std::vector<std::string> sources{"score ** 2.5", "3 ** score", "1 / score", "score * score", "score % 0.4"};
  for (const expression::Elementary& function : expression::elementary_functions()) {
    sources.push_back(fmt::format("{}(score)", function.name));
  }
  constexpr double step = 1e-4;
  for (const std::string& source : sources) {
    CAPTURE(source);
    const Evaluated at = evaluate(source, {0.7, step});
    const Evaluated above = evaluate(source, {0.7 + step});
    const Evaluated below = evaluate(source, {0.7 - step});
    CHECK_THAT(at.slope.value, WithinAbs((above.value.value - below.value.value) / (2 * step), 1e-6));
    CHECK_THAT(at.value.width, WithinAbs(std::abs(above.value.value - at.value.value), 2e-6));
    CHECK(at.value.width >= std::abs(above.value.value - at.value.value));
    CHECK(at.slope.width >= std::abs(above.slope.value - at.slope.value));
  }
}

TEST_CASE("reals are not rounded, unless they decide an integer without the score") {
  CHECK(evaluate("score + kv_idx * 0.1", {0}, 3).value.value == 3 * 0.1);
  CHECK(evaluate("score + (kv_idx * 0.1 == 0.3)", {0}, 3).value.value == 1);  // As in fp32, and unlike fp64.
  CHECK(evaluate("score + bfloat16(kv_idx) / 3", {0}, 5).value.width > 0x1p-10);
  CHECK(evaluate("score + kv_idx / 3", {0}, 5).value.width < 0x1p-20);
}

TEST_CASE("only a decision within the score's error is open") {
  CHECK(evaluate("where(score > 1, score, 0)", {1.001, 1e-3}).open_decisions == 1);
  CHECK(evaluate("where(score > 1, score, 0)", {1.01, 1e-3}).open_decisions == 0);
  CHECK(evaluate("floor(score) + (score == 2)", {2, 1e-3}).open_decisions == 2);
  CHECK(evaluate("where(score != score, 0, score)", {2, 1e-3}).open_decisions == 0);
  CHECK(evaluate("abs(score)", {1e-4, 1e-3}).slope.width >= 2);
}

TEST_CASE("a name can be bound, and bound again") {
  CHECK(evaluate("x = score + 1; score = x * x; y = 7; score", {2}).value.value == 9);
  CHECK(evaluate("where(kv_idx > 0, score, float('-inf'))", {2}).value.value == -infinity);
  CHECK_THROWS_WITH(evaluate("x = score + 1 x", {2}), ContainsSubstring("expected ';'"));
}

TEST_CASE("a score_mod that only adds is the same as a bias") {
  for (const char* source : {"score * 1.5", "1 - score", "score + score", "where(score > 0, score, -inf)", "kv_idx"}) {
    CHECK_FALSE(ScoreMod(shape.mask_shape(), source).is_additive());
  }
  const Problem problem = problem_with("where(kv_idx % 3 > h, b + score - q_idx * kv_idx / 64, -inf)");
  REQUIRE(problem.terms().score_mod->is_additive());
  const std::vector<double> expected = plain_attention(with_score_mod_as_bias(problem)).out.values();
  const std::vector<double> got = make_oracle(problem)->exact().out.values();
  for (std::size_t i = 0; i < got.size(); ++i) CHECK_THAT(got[i], WithinAbs(expected[i], 1e-13));
}

TEST_CASE("a part of a call keeps its scores, and so does the source that it is saved as") {
  const Problem whole =
      problem_with("score * (1 + b) + t[h, q_idx] * kv_idx / kv_len", {{"t", normal_tensor(DType::fp32, {2, 9}, 2)}});
  const Problem part =
      cut_problem(cut_problem(whole, {{1, 2}, {0, 2}, {2, 9}, {3, 70}, 8, 8}), {{0, 1}, {1, 2}, {1, 4}, {2, 6}, 8, 8});
  const ScoreMod& mod = *part.terms().score_mod;
  const Problem saved = with_terms(part, {.score_mod = ScoreMod(part.mask().shape(), mod.source(), mod.tensors())});
  std::vector<double> expected(70, 0.5);
  ScoreProgram(whole).after(scale_step).modify(1, 1, 4, expected);
  for (const Problem& problem : {part, saved}) {
    std::vector<double> scores(4, 0.5);
    ScoreProgram(problem).after(scale_step).modify(0, 0, 1, scores);
    CHECK(scores == std::vector(expected.begin() + 5, expected.begin() + 9));
  }
}

TEST_CASE("no step comes before the four that diagnosis spells out, or among them") {
  std::vector<const ScoreStep*> first;
  for (const ScoreField& field : score_fields().first(4)) first.push_back(field.step);
  CHECK(first == std::vector{&scale_step, &softcap_step, &bias_step, &alibi_step});
}

TEST_CASE("a backend is refused every field that it does not declare") {
  const Tensor one = Tensor::full(DType::fp32, {1}, 1);
  ScoreTerms terms;
  for (const ScoreField& field : score_fields()) {
    if (const auto number = field.as<ScoreField::Number>()) terms.*number = 2;
    if (const auto array = field.as<ScoreField::Array>()) terms.*array = one;
    if (const auto expression = field.as<ScoreField::Expression>())
      terms.*expression = ScoreMod(shape.mask_shape(), "score");
  }
  const Problem problem = normal_problem(DType::fp32, shape, 1, {}, terms);
  CHECK_FALSE(undeclared_features(problem, all_features()));
  for (const ScoreField& field : score_fields()) {
    Features others = all_features();
    others.erase(std::string(field.name));
    if (field.is_optional()) CHECK(undeclared_features(problem, others) == fmt::format("does not take {}", field.noun));
  }
}

}  // namespace
}  // namespace attnparity::testing

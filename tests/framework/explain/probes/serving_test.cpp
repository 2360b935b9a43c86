// Cutting, probing and shrinking packed, paged, quantised and dropout calls.
#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "framework/base/core/random.hpp"
#include "framework/call/mask/presets.hpp"
#include "framework/call/problem/cut.hpp"
#include "framework/call/problem/edits.hpp"
#include "framework/call/storage/pages.hpp"
#include "framework/explain/serving_features.hpp"
#include "framework/runs/gate/call_traits.hpp"
#include "framework/runs/gate/gate.hpp"
#include "reference/reference.hpp"
#include "scenarios/scenario.hpp"
#include "scenarios/suite.hpp"
#include "tests/support/explained.hpp"

namespace attnparity::testing {
namespace {

using Catch::Matchers::ContainsSubstring;
using Overrides = std::vector<std::string>;

Problem with_drawn_mask(const Problem& problem) {
  if (!problem.dropout() || problem.dropout()->kept) return problem;
  Dropout dropout = *problem.dropout();
  const Random random(dropout.seed.value());
  dropout.kept = Tensor::zeros(DType::u8, problem.shape().mask_shape().dims());
  for (Index i = 0; i < dropout.kept->numel(); ++i)
    dropout.kept->data<std::uint8_t>()[i] = random.uniform(i) < dropout.p ? 0 : 1;
  return problem.with_dropout(dropout);
}

Problem serving_call(const Overrides& overrides) {
  return with_drawn_mask(make_problem(parse_scenario(
      R"({"batch": 5, "heads": 4, "kv_heads": 2, "q_len": 9, "kv_len": 70, "head_dim": 16, "lengths": "ragged",
          "mask": "causal", "seed": 3})",
      overrides)));
}

const std::vector<Overrides> storages{{"lengths=empty"},
                                      {"packed=true", "lengths=empty", "dropout=0.3"},
                                      {"page_size=16", "pages=shared"},
                                      {"page_size=16", "pages=far"},
                                      {"packed=true", "page_size=48", "pages=nan", "cache_dtype=e4m3"},
                                      {"packed=true", "cache_dtype=int8", "quantised_q=true"}};

using Change = std::function<Problem(const Problem&)>;

/// Computes another call than it was given, exactly.
FunctionBackend misled(const Change& change, const char* dropout) {
  const auto run = [change](const Problem& problem) {
    return make_oracle(change(with_drawn_mask(problem)))->exact().out.to(problem.dtype());
  };
  return FunctionBackend(run, {"packed", "paged", "kv_lengths", "quantised_kv", "quantised_q", dropout});
}

Problem with_wrong_scale(const Problem& problem) { return with_terms(problem, {.scale = 0.7 * problem.scale()}); }

Problem with_sorted_pages(const Problem& problem) {
  Operands operands = problem.stored();
  if (!operands.storage.block_table) return problem;
  operands.storage.block_table = operands.storage.block_table->clone();
  for (Index b = 0; b < problem.shape().batch; ++b) {
    std::vector<Index> pages = pages_of(problem.resolved(), b);
    std::ranges::sort(pages);
    for (Index i = 0; const Index page : pages) operands.storage.block_table->set({b, i++}, static_cast<double>(page));
  }
  return problem.with_operands(operands);
}

Problem without_v_descale(const Problem& problem) {
  Operands operands = problem.stored();
  if (operands.storage.v_descale) operands.storage.v_descale = Tensor::full(DType::fp64, {1}, 1);
  return problem.with_operands(operands);
}

Problem without_dropout_scale(const Problem& problem) {
  return problem.dropout() ? problem.with_dropout({1e-12, problem.dropout()->kept}) : problem;
}

Problem with_longest_diagonal(const Problem& problem) {
  MaskShape padded = problem.shape().mask_shape();
  padded.lengths = nullptr;
  return problem.stated_mask() ? with_mask(problem, causal_mask(padded, Alignment::bottom_right)) : problem;
}

Investigated investigate_call(const Change& change, const Overrides& overrides) {
  FunctionBackend backend = misled(change, given_dropout);
  return investigated(backend, serving_call(overrides));
}

/// Between `part`, which begins at the cut, and `whole`, in the rows that are no padding.
double largest_difference(const Problem& part, const Tensor& whole, const Cut& cut) {
  const Tensor out = make_oracle(part)->exact().out;
  double largest = 0;
  for (Index row = 0; row < out.numel() / out.size(3); ++row) {
    const Index b = row / out.size(2) / out.size(1);
    const Index h = row / out.size(2) % out.size(1);
    const Index i = row % out.size(2);
    for (Index c = 0; c < out.size(3) && i < part.shape().queries(b); ++c) {
      const double difference = std::abs(out.at({b, h, i, c}) -
                                         whole.at({cut.batches.begin + b, cut.heads.begin + h, cut.rows.begin + i, c}));
      largest = std::isnan(difference) ? infinity : std::max(largest, difference);
    }
  }
  return largest;
}

TEST_CASE("a cut gives what the whole does under a mask that hides the other keys") {
  const Problem whole = serving_call(GENERATE(from_range(storages)));
  for (Index trial = 0; trial < 25; ++trial) {
    auto draw = [random = Random(trial), count = 0](Index length) mutable {
      const Index begin = random.below(count++, length);
      return Stretch{begin, begin + 1 + random.below(count++, length - begin)};
    };
    const Cut cut{
        draw(5), trial % 2 == 0 ? Stretch{0, 4} : Stretch{3, 4}, draw(9), draw(70), 16, trial % 3 == 0 ? 8 : 16};
    if (!holds_a_query(whole.shape(), cut)) continue;
    INFO(whole.describe() << ": " << cut.describe());
    const Mask inside = Mask::from_callable(whole.shape().mask_shape(), [=](Index, Index, Index, Index j) {
      return j >= cut.keys.begin && j < cut.keys.end;
    });
    const Problem part = cut_problem(whole, cut);
    CHECK(largest_difference(part, make_oracle(with_mask(whole, intersect(*whole.stated_mask(), inside)))->exact().out,
                             cut) < 1e-12);
    CHECK(is_contiguous(part) == is_contiguous(whole));
  }
}

TEST_CASE("a call without a way of storing it gives the same output") {
  Problem problem = serving_call(GENERATE(from_range(storages))).with_dropout({});
  Cut one = Cut::whole(problem.shape());
  while (problem.shape().keys(one.batches.begin) < 70) ++one.batches.begin;
  one.batches.end = one.batches.begin + 1;
  const bool is_one = GENERATE(false, true);
  if (is_one) problem = cut_problem(problem, one);
  const Tensor whole = make_oracle(problem)->exact().out;
  double rounding = 1e-12;
  for (const ServingFeature& feature : serving_features()) {
    INFO(problem.describe() << " without " << feature.noun);
    if (feature.noun == "quantisation") rounding = 0.05;
    problem = feature.taken_from(problem).value_or(problem);
    CHECK(largest_difference(problem, whole, Cut::whole(problem.shape())) < rounding);
  }
  CHECK(is_plain(problem) == is_one);
}

TEST_CASE("a fault that needs no feature shrinks to a plain call") {
  const Investigated found = investigate_call(with_wrong_scale, GENERATE(from_range(storages)));
  INFO(found.result.problem << "\n" << said(found.result));
  REQUIRE(found.result.causes.size() == 1);
  CHECK(found.result.causes[0].id == "wrong-scale");
  CHECK_THAT(said(found.result), ContainsSubstring("first departure in the scores"));
  CHECK(is_plain(found.small.value()));
  CHECK(element_count(found.small->shape().mask_shape().dims()) <= 16);
}

TEST_CASE("a fault keeps the feature that it needs, and the report says which went") {
  const Overrides all{"packed=true", "page_size=16", "cache_dtype=e4m3", "dropout=0.1"};
  const Investigated pages = investigate_call(with_sorted_pages, all);
  CHECK(pages.result.causes.at(0).id == "wrong-page");
  CHECK_THAT(said(pages.result), ContainsSubstring("pass without pages") && ContainsSubstring("without dropout") &&
                                     ContainsSubstring("packing"));
  CHECK(pages.small.value().stored().storage.block_table);
  CHECK(pages.small->shape().batch == 1);

  const Investigated descale = investigate_call(without_v_descale, all);
  CHECK(descale.result.causes.at(0).id == "descale");
  CHECK_THAT(said(descale.result),
             ContainsSubstring("pass without quantisation") && ContainsSubstring("without dropout, pages"));
  CHECK(descale.small.value().stored().storage.v_descale);
}

TEST_CASE("the gate names each fault, and no other") {
  const auto [change, cases, cause] = GENERATE(table<Change, std::string, std::string>(
      {{with_sorted_pages, "paged/fp16/*/shuffled/window", "wrong-page"},
       {without_dropout_scale, "dropout/*/0.1/tiles", "dropout-scale"},
       {without_v_descale, "quantised-paged/bf16/*", "descale"},
       {with_longest_diagonal, "packed/*/chunks/causal", "sequence-diagonal"}}));
  FunctionBackend backend = misled(change, drawn_dropout);
  const Report report = run_gate(load_suite("quick"), {&backend}, make_oracle, {.case_patterns = {cases}});
  std::set<std::string> named;
  for (const Result& result : report.results) {
    CHECK_FALSE(result.has(RemarkTag::cut_short));
    if (result.verdict == Verdict::fail) named.insert(result.causes.empty() ? "" : result.causes[0].id);
  }
  CHECK(named == std::set{cause});
}

TEST_CASE("padding is no trait of a mask") {
  const Traits traits = with_call_traits({}, *make_oracle(serving_call({"packed=true", "mask=none"})));
  for (const char* axis : {"hidden_pairs", "empty_rows", "mask_by_batch", "mask_by_query"})
    CHECK(level_text(traits.at(axis)) == "no");
}

}  // namespace
}  // namespace attnparity::testing

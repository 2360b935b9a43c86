#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <numeric>
#include <set>

#include "framework/base/core/parallel.hpp"
#include "scenarios/scenario.hpp"

namespace attnparity {
namespace {

using Values = std::vector<double>;

constexpr Index length = 96;

Problem problem_of(const std::vector<std::string>& overrides) {
  return make_problem(parse_scenario(R"({"heads": 2, "seq_len": 96, "head_dim": 32})", overrides));
}

double mean(const Values& values) { return std::reduce(values.begin(), values.end()) / values.size(); }

double deviation(const Values& values) {
  const double square = std::inner_product(values.begin(), values.end(), values.begin(), 0.0) / values.size();
  return std::sqrt(std::max(0.0, square - std::pow(mean(values), 2)));
}

Values row(const Tensor& tensor, Index position) {
  return tensor.sliced(1, 0, 1).sliced(2, position, position + 1).values();
}

/// Of head 0, over the keys [begin, end).
Values logits(const Problem& problem, Index begin = 0, Index end = length) {
  Values found;
  for (Index j = begin; j < end; ++j) {
    const Values k = row(problem.k(), j);
    for (Index i = 0; i < length; i += 2) {
      found.push_back(problem.scale() * std::inner_product(k.begin(), k.end(), row(problem.q(), i).begin(), 0.0));
    }
  }
  return found;
}

std::size_t distinct_rows(const Tensor& tensor) {
  std::set<Values> rows;
  for (Index i = 0; i < length; ++i) rows.insert(row(tensor, i));
  return rows.size();
}

TEST_CASE("inputs depend on the seed and not on the thread count") {
  for (const GeneratorInfo& info : input_generators()) {
    const auto keys = [&](int threads, const std::string& seed) {
      set_thread_count(threads);
      const Problem problem = problem_of({"inputs=" + info.name, seed});
      set_thread_count(0);
      CHECK_FALSE(bit_identical(problem.k(), problem.v()));
      return problem.k();
    };
    CHECK(bit_identical(keys(1, "seed=1"), keys(3, "seed=1")));
    CHECK_FALSE(bit_identical(keys(1, "seed=1"), keys(1, "seed=2")));
  }
}

TEST_CASE("logits have the deviation that was asked for, at any scale") {
  const auto [generator, wanted] =
      GENERATE(table<std::string, double>({{"near-flat", 0.001}, {"peaked", 8}, {"peaked", 10000}}));
  const std::string scale = GENERATE("scale=null", "scale=-2");
  const Problem problem =
      problem_of({"dtype=fp16", scale, "inputs=" + generator, "inputs.deviation=" + std::to_string(wanted)});
  CHECK(std::abs(deviation(logits(problem)) / wanted - 1) < 0.1);
  CHECK(std::abs(deviation(problem.v().values()) - 1) < 0.05);
}

TEST_CASE("outliers, offsets, repeats and the sink are as described") {
  const Values outliers = problem_of({"inputs=outliers", "inputs.fraction=0.1", "inputs.size=1000"}).k().values();
  CHECK(std::abs(std::ranges::count_if(outliers, [](double x) { return std::abs(x) > 6; }) - 0.1 * outliers.size()) <
        100);

  const Problem offset = problem_of({"inputs=offset", "inputs.k_offset=-9"});
  CHECK(std::abs(mean(offset.q().values())) < 0.1);
  CHECK(std::abs(mean(offset.k().values()) + 9) < 0.1);
  CHECK(std::abs(mean(offset.v().values()) - 4) < 0.1);

  const Problem repeated = problem_of({"inputs=repeated", "inputs.distinct=2"});
  CHECK(distinct_rows(repeated.k()) == 2);
  CHECK(distinct_rows(repeated.v()) == 2);
  const Problem jittered = problem_of({"inputs=repeated", "inputs.distinct=2", "inputs.jitter=0.01"});
  CHECK(distinct_rows(jittered.k()) == length);
  CHECK(measure_mismatch(jittered.k(), repeated.k()).rel_l2 < 0.02);

  const Problem sink = problem_of({"dtype=fp32", "inputs=sink", "inputs.nats=17", "inputs.key=5"});
  CHECK(std::abs(mean(logits(sink, 5, 6)) - 17) < 1e-5);
  CHECK(std::abs(mean(logits(sink, 6))) < 0.1);
}

TEST_CASE("logits can rise, peak at the last key, lie far below 0 or be flat") {
  const Problem rising = problem_of({"inputs=rising", "inputs.nats=-48"});
  CHECK(std::abs(mean(logits(rising, 0, 1)) - mean(logits(rising, 90, 91)) - 45) < 1);
  CHECK(std::abs(mean(logits(problem_of({"inputs=sink", "inputs.key=-1"}), length - 1)) - 16) < 0.1);
  const Values low = logits(problem_of({"dtype=fp16", "inputs.logit_offset=-1e5"}));
  CHECK(std::abs(mean(low) + 1e5) < 100);
  CHECK(std::abs(deviation(low) - 1) < 0.2);
  CHECK(deviation(logits(problem_of({"inputs.q_scale=0"}))) == 0);
}

TEST_CASE("a padded view has NaN after its last key") {
  const Tensor k = problem_of({"view=padded"}).k();
  CHECK(bit_identical(k, problem_of({}).k()));
  CHECK(std::isnan(k.at({0, 0, length, 0})));
}

TEST_CASE("the gradient of the output is 0 just in the rows that see no key") {
  CHECK_FALSE(problem_of({}).dout());
  const Tensor dout = *problem_of({"gradients=true", "q_len=200", "kv_len=60", "mask=causal"}).dout();
  CHECK(deviation(dout.sliced(2, 0, 140).values()) == 0);
  CHECK(distinct_rows(dout.sliced(2, 104, 200)) == 61);
  CHECK(std::abs(deviation(dout.sliced(2, 140, 200).values()) - 1) < 0.1);
}

TEST_CASE("the options for V combine with every generator and leave K alone") {
  for (const GeneratorInfo& info : input_generators()) {
    const auto with = [&](const std::string& kind) {
      return problem_of({"inputs=" + info.name, "inputs.values=" + kind});
    };
    CHECK(bit_identical(with("zero").k(), with("normal").k()));
    CHECK(with("zero").v().values() == Values(2 * length * 32, 0));
    CHECK(distinct_rows(with("constant").v()) == 1);
    CHECK(mean(with("offset").v().values()) > 3);
    CHECK(std::abs(deviation(with("tiny").v().values()) / deviation(with("normal").v().values()) - 1e-6) < 1e-8);
  }
}

TEST_CASE("junk lies only at keys that no query of the group sees") {
  const Problem problem = problem_of({"kv_heads=1", "mask=kv_idx < 10 + h", "inputs.junk=1024"});
  for (const Tensor& tensor : {problem.k(), problem.v()}) {
    for (Index j = 0; j < length; ++j) CHECK((std::abs(tensor.at({0, 0, j, 3})) == 1024) == (j > 10));
  }
}

TEST_CASE("layouts and views change the strides and keep the values") {
  const auto [setting, strides] = GENERATE(table<std::string, Dims>({
      {"layout=bshd", {6144, 32, 64, 1}},
      {"layout=sbhd", {64, 32, 192, 1}},
      {"view=transposed", {6144, 3072, 1, 96}},
      {"view=sliced", {13440, 6720, 70, 1}},
  }));
  const Problem stored = problem_of({"batch=3", setting});
  CHECK(stored.q().strides() == strides);
  CHECK(bit_identical(stored.v(), problem_of({"batch=3"}).v()));
  CHECK(problem_of({"batch=3", "view=broadcast"}).k().strides() == Dims{0, 0, 32, 1});
}

TEST_CASE("score terms are drawn as asked") {
  const Problem problem = problem_of({"heads=8", "alibi=true", "bias=3", "sinks=true", "softcap=20"});
  CHECK(problem.terms().alibi_slopes->values() ==
        Values{0x1p-1, 0x1p-2, 0x1p-3, 0x1p-4, 0x1p-5, 0x1p-6, 0x1p-7, 0x1p-8});
  CHECK(std::abs(deviation(problem.terms().bias->values()) - 3) < 0.1);
  CHECK(deviation(problem.terms().sinks->values()) > 0);
  CHECK(problem.terms().softcap == 20);
  CHECK_FALSE(problem_of({"bias=false"}).terms().bias);
}

}  // namespace
}  // namespace attnparity

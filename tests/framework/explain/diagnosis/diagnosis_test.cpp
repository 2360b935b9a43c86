#include "framework/explain/diagnosis/diagnosis.hpp"

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "backends/faulty/faulty_backends.hpp"
#include "framework/base/numeric/rounding.hpp"
#include "framework/call/mask/presets.hpp"
#include "framework/explain/diagnosis/search.hpp"
#include "reference/reference.hpp"
#include "scenarios/scenario.hpp"
#include "tests/support/emulated_kernel.hpp"
#include "tests/support/explained.hpp"
#include "tests/support/tensors.hpp"

namespace attnparity::testing {
namespace {

using Settings = std::vector<std::string>;

Problem problem_of(const Settings& settings) {
  return make_problem(parse_scenario(R"({"heads": 4, "seq_len": 200, "head_dim": 32, "seed": 11})", settings));
}

Outputs run(const Problem& problem, const Emulation& how = {}) { return {make_emulated_kernel(how)->run(problem).out}; }

/// The first result that fails, or else the output's.
Result diagnosed(const Problem& problem, const Outputs& outputs) {
  const auto oracle = make_oracle(problem);
  std::vector<Result> results = judge_outputs(*oracle, {}, outputs);
  diagnose(*oracle, make_oracle, {}, outputs, results);
  return results[0].verdict != Verdict::fail && results.back().verdict == Verdict::fail ? results.back() : results[0];
}

void check_says(const Result& result, const std::string& words) {
  INFO(said(result) << "lacks: " << words);
  CHECK(said(result).find(words) != std::string::npos);
}

void check_first_cause(const Result& result, const std::string& id) {
  INFO(said(result));
  REQUIRE(!result.causes.empty());
  CHECK(result.causes[0].id == id);
}

void check_unexplained(const Result& result, const std::string& place) {
  INFO(said(result));
  CHECK(result.verdict == Verdict::fail);
  CHECK(result.causes.empty());
  check_says(result, "unexplained");
  check_says(result, place);
}

TEST_CASE("the default variant of each fault of the catalogue is named") {
  for (const Fault& fault : fault_catalogue()) {
    if (fault.id.starts_with("backward-")) continue;
    const Problem problem = make_problem(parse_scenario("{}", fault.variants[0].shows_on[0]));
    const Result result = diagnosed(problem, make_faulty_backend(fault.id)->run(problem));
    check_says(result, fault.id + ": ");
    CHECK(result.causes.size() <= 3);
  }
}

TEST_CASE("a parameter is fitted from the output, whatever its value") {
  const auto [asked, used, id, words] = GENERATE(table<Settings, Settings, std::string, std::string>({
      {{"dtype=fp32"}, {"dtype=fp32", "scale=0.2371"}, "wrong-scale", "0.2371"},
      {{"scale=1"}, {"scale=1", "softcap=17"}, "softcap", "softcap of 17 "},
      {{"mask=sliding-window", "mask.window=50"},
       {"mask=sliding-window", "mask.window=87"},
       "mask-off-by-one",
       "37 keys too early"},
      {{"mask=causal"}, {"mask=q_idx + 5 >= kv_idx"}, "mask-off-by-one", "5 keys too late"},
      {{"q_len=31", "mask=causal"},
       {"q_len=31", "mask=causal", "mask.alignment=top-left"},
       "causal-alignment",
       "169 keys"},
      {{},
       {"mask=kv_idx < 168"},
       "tail-keys-dropped",
       "keys 168-199. That is the last, partial tile, as with tiles of 56"},
      {{}, {"mask=kv_idx < 192"}, "tail-keys-dropped", "as with tiles of 64"},
      {{"mask=causal"}, {"mask=(q_idx >= kv_idx) & ((kv_idx < 100) | (kv_idx > 109))"}, "wrong-keys", "keys 100-109"},
  }));
  const Result result = diagnosed(problem_of(asked), run(problem_of(used)));
  check_first_cause(result, id);
  check_says(result, words);
}

TEST_CASE("a fit is not misled by channels that are quiet in the reference alone") {
  const Problem peaked =
      make_problem(parse_scenario("{}", {"seed=3", "batch=2", "head_dim=128", "seq_len=130", "scale=0.3"}));
  check_says(diagnosed(peaked, make_faulty_backend("wrong-scale/default")->run(peaked)), "the default, 1/sqrt(D)");
}

TEST_CASE("a causal mask that was not declared has one cause, and no absent mask is said to be transposed") {
  const Result result = diagnosed(problem_of({}), run(problem_of({"mask=causal"})));
  check_says(result, "Only a causal mask is applied");
  CHECK(result.causes.size() == 1);
}

TEST_CASE("any head map is read from the output") {
  const Problem problem = problem_of({"kv_heads=2"});
  const auto reversed = [](const Tensor& tensor) {
    const Tensor copy = tensor.clone();
    for (const Index h : {0, 1}) copy.sliced(1, h, h + 1).assign(tensor.sliced(1, 1 - h, 2 - h));
    return copy;
  };
  const Result result = diagnosed(problem, run({problem.q(), reversed(problem.k()), reversed(problem.v())}));
  check_first_cause(result, "gqa-mapping");
  check_says(result, "[1, 1, 0, 0]");
}

TEST_CASE("roundings are replayed for a kernel with tiles of its own") {
  const auto [how, id] =
      GENERATE(std::pair(Emulation{.round_scores = true}, "low-precision-scores"),
               std::pair(Emulation{.truncate_output = true}, "truncation"),
               std::pair(Emulation{.tile_keys = 48, .truncate_weights = true}, "truncation"),
               std::pair(Emulation{.tile_keys = 24, .round_accumulator = true}, "low-precision-accumulator"));
  const Problem problem =
      problem_of({"seq_len=400", "heads=2", how.round_scores ? "inputs.k_offset=4" : "inputs.v_offset=2"});
  CAPTURE(id, how.tile_keys);
  check_first_cause(diagnosed(problem, run(problem, how)), id);
}

TEST_CASE("a misindexed dynamic mask is named") {
  const Shape shape{2, 2, 2, 32, 32, 32, 32};
  const Tensor values = normal_tensor(DType::fp32, {2, 2, 32}, 3);
  const auto top_k = [&](const Tensor& by) {
    return top_k_mask(causal_mask(shape.mask_shape(), Alignment::top_left), by, 8);
  };
  const auto call = [&](const Mask& mask, const Tensor& bias) {
    return normal_problem(DType::fp32, shape, 4, mask, {.bias = bias});
  };
  const Mask mask = top_k(values);
  const Mask transposed = Mask::from_callable(
      shape.mask_shape(), [&](Index b, Index h, Index i, Index j) { return mask.visible(b, h, j, i); });
  const Tensor of_head_0 = values.sliced(1, 0, 1).broadcast_to(values.shape());
  for (const Problem& used : {call(mask, values.unsqueezed(3)), call(transposed, values.unsqueezed(2)),
                              call(transposed, values.unsqueezed(3)), call(mask, values.sliced(0, 0, 1).unsqueezed(2)),
                              call(top_k(of_head_0), of_head_0.unsqueezed(2))}) {
    check_first_cause(diagnosed(call(mask, values.unsqueezed(2)), run(used)), "mask-misindexed");
  }
}

TEST_CASE("causes that are one function on these inputs are all named, with their probes") {
  const Problem problem = problem_of({"seq_len=65"});
  const Tensor sink = Tensor::full(DType::fp32, {1}, std::log(63));
  const Result result = diagnosed(problem, run({problem.q(), problem.k(), problem.v(), {}, {.sinks = sink}}));
  check_first_cause(result, "tail-keys-admitted");
  check_says(result, "sink-count: ");
  check_says(result, "To tell them apart");
}

TEST_CASE("padding is a cause of blank rows only where it could reach them") {
  const Problem low = problem_of({"inputs.logit_offset=-200"});
  check_says(diagnosed(low, make_faulty_backend("tail-keys-admitted")->run(low)), "tail-keys-admitted: ");
  const Problem causal = problem_of({"inputs.logit_offset=-200", "mask=causal"});
  const Result result = diagnosed(causal, make_faulty_backend("finite-mask-value/maximum-0")->run(causal));
  check_first_cause(result, "finite-mask-value");
  CHECK(std::ranges::count(result.causes, "tail-keys-admitted", &Cause::id) == 0);
}

TEST_CASE("an output that fits only the other layout or a looser profile is said to") {
  const Problem square = problem_of({"heads=8", "seq_len=8"});
  const auto swapped = [](const Tensor& tensor) { return tensor.permuted({0, 2, 1, 3}); };
  const Outputs other = run({swapped(square.q()), swapped(square.k()), swapped(square.v())});
  check_says(diagnosed(square, {swapped(other.out)}), "layout: The output fits the other layout");
  const Problem peaked = problem_of({"inputs=peaked"});
  check_says(diagnosed(peaked, run(peaked, {.prescale_q = true})), "profile=\"fused+rounded-query\"");
}

TEST_CASE("faults that are in no hypothesis are unexplained, and located") {
  const Problem problem = problem_of({"batch=2", "mask=causal"});
  const Tensor out = run(problem).out;
  SECTION("two channels of one head are negated") {
    multiply_in_place(out.sliced(1, 2, 3).sliced(3, 6, 8), -1);
    check_unexplained(diagnosed(problem, {out}), "head 2; all rows; channels 6-7");
  }
  SECTION("one tile of queries is 10% too large") {
    multiply_in_place(out.sliced(0, 1, 2).sliced(2, 64, 128), 1.1);
    check_unexplained(diagnosed(problem, {out}), "batch 1; all heads; rows 64-127 (on the edges of tiles of 64)");
  }
  SECTION("every sixteenth row repeats the one before") {
    out.sliced(2, 15, 200, 16).assign(out.sliced(2, 14, 199, 16).clone());
    check_unexplained(diagnosed(problem, {out}), "row 15 of every 16");
  }
  SECTION("scattered rows are NaN, as where eager's fp16 scores overflow") {
    const Problem peaked = problem_of({"seq_len=7", "dtype=fp16", "inputs=peaked", "inputs.deviation=10000"});
    const Tensor overflowed = run(peaked).out;
    for (const Index row : {0, 2, 3, 5})
      multiply_in_place(overflowed.sliced(1, 1, 2).sliced(2, row, row + 1), std::nan(""));
    check_unexplained(diagnosed(peaked, {overflowed}), "NaN or infinity is in 4 of them");
  }
  SECTION("the whole output is 3% too small") {
    multiply_in_place(out, 0.97);
    check_unexplained(diagnosed(problem, {out}), "times the reference");
  }
  SECTION("V is kept in four bits of mantissa") {
    std::vector<double> v = problem.v().values();
    for (double& x : v) x = round_to(x, FloatFormat{0x1p-3, 0x1p-6, 448});
    const Tensor coarse = Tensor::from_values(problem.dtype(), problem.v().shape(), v);
    check_unexplained(diagnosed(problem, run(problem.with_inputs(problem.q(), problem.k(), coarse))), "all heads");
  }
}

TEST_CASE("a hypothesis that fits only some heads is no cause, and what it leaves is said") {
  const Problem problem = problem_of({});
  const Tensor out = run(problem).out;
  out.sliced(1, 0, 2).assign(run(problem_of({"scale=1"})).out.sliced(1, 0, 2));
  const Result result = diagnosed(problem, {out});
  check_unexplained(result, "heads 0-1");
  check_says(result, "not the whole cause: The scale is 1,");
}

TEST_CASE("a pass says what its inputs could not have shown, and no more") {
  const Problem easy = problem_of({"seq_len=128", "softcap=50", "mask=sliding-window", "mask.window=128"});
  const Result result = diagnosed(easy, run(easy));
  CHECK(result.causes.empty());
  for (const char* spot :
       {"no row reached it", "came near the cap", "Lq = Lk", "the default", "no GQA", "fills tiles"}) {
    check_says(result, spot);
  }
  const Problem hard = problem_of({"q_len=70", "softcap=5", "scale=0.5", "kv_heads=2", "mask=sliding-window"});
  CHECK(said(diagnosed(hard, run(hard))).empty());
}

TEST_CASE("a fitted run that begins past the last key names no tail") {
  const Problem problem = problem_of({});
  const Outputs outputs = run(problem, {.scale_factor = 1.1});
  const auto oracle = make_oracle(problem);
  const OracleFactory factory = make_oracle;
  const Profile profile;
  const Failure failure{*oracle, factory, profile, outputs, {}};
  const Symptoms symptoms = symptoms_of(failure.evidence());
  Search search(failure, symptoms);
  search.key_runs = {{.begin = 203, .end = KeyRun::open}};
  CHECK(!search.test(*std::ranges::find(hypotheses(), "tail-keys-dropped", &Hypothesis::id)));
}

}  // namespace
}  // namespace attnparity::testing

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <utility>

#include "backends/faulty/faulty_backends.hpp"
#include "framework/call/dump/writer.hpp"
#include "framework/call/problem/edits.hpp"
#include "framework/explain/probes/probes.hpp"
#include "framework/explain/shrink.hpp"
#include "framework/runs/check/check_dumps.hpp"
#include "reference/reference.hpp"
#include "scenarios/scenario.hpp"
#include "tests/support/emulated_kernel.hpp"
#include "tests/support/explained.hpp"
#include "tests/support/temporary_folder.hpp"
#include "tests/support/tensors.hpp"

namespace attnparity::testing {
namespace {

using Catch::Matchers::ContainsSubstring;
using Settings = std::vector<std::string>;

Problem problem_of(const Settings& settings) {
  return make_problem(parse_scenario(R"({"heads": 2, "seq_len": 70, "head_dim": 32, "seed": 5})", settings));
}

Tensor honest(const Problem& problem) { return make_honest_twin()->run(problem).out; }

Investigated investigated_fault(const std::string& fault, const Settings& settings) {
  return investigated(*make_faulty_backend(fault), problem_of(settings));
}

TEST_CASE("no stage of an honest kernel departs") {
  const Settings settings = GENERATE(Settings{"mask=sliding-window", "softcap=5", "inputs=peaked", "layout=bshd"},
                                     Settings{"dtype=fp16", "bias=true", "sinks=true", "kv_heads=1", "view=sliced"});
  const OracleFactory factory = make_oracle;
  for (const Emulation& emulation : honest_emulations()) {
    const auto backend = make_emulated_kernel(emulation);
    Subject subject(*backend, factory);
    subject.allow({.calls = 20, .work = 1e9});
    const Problem problem = problem_of(settings);
    const Departure departure = first_departure(subject, subject.observe(problem).value(), Cut::whole(problem.shape()));
    CAPTURE(emulation.name, settings, departure.text);
    CHECK_FALSE(departure.stage);
    CHECK(subject.calls() == 8);  // The call, one value for all keys, and two readouts of 70 keys by 32 channels.
  }
}

TEST_CASE("probes name the first stage that departs, with what they read") {
  struct Case {
    std::string fault;
    Settings settings;
    std::string stage;
    std::string words;
  };
  const Case c =
      GENERATE(Case{"mask-off-by-one/window-wider",
                    {"mask=sliding-window", "mask.window=9"},
                    "mask",
                    "10 keys; the mask allows 9"},
               Case{"wrong-scale/one-percent", {"dtype=fp16"}, "scores", "logits that are 1.01 times the reference's"},
               Case{"bias/negated", {"bias=true"}, "scores", "Its logits, read out"},
               Case{"split-merge/equal-2", {}, "probabilities", "a factor for each run of keys"},
               Case{"sink-count/twice", {"sinks=true", "mask=causal"}, "probabilities", "for V = 1"},
               Case{"unwritten-output/last-row", {}, "output", "never stored"},
               Case{"layout/unit-stride", {"view=transposed"}, "inputs", "pass when they are contiguous"});
  const Investigated found = investigated_fault(c.fault, c.settings);
  CHECK_THAT(said(found.result), ContainsSubstring("departure in the " + c.stage) && ContainsSubstring(c.words));
}

TEST_CASE("a long call is probed on a part, in the numbers of the whole") {
  const Investigated found =
      investigated_fault("mask-off-by-one/diagonal-extra", {"heads=1", "seq_len=1100", "mask=causal"});
  CHECK_THAT(said(found.result),
             ContainsSubstring("Probes of batch 0, head 0, rows") && ContainsSubstring("that were read"));
  CHECK(found.small.value().shape().q_len <= 4);
}

TEST_CASE("probes separate causes that are one function of the first inputs") {
  const auto [fault, settings] = GENERATE(
      std::pair<std::string, Settings>{"tail-keys-admitted", {"seq_len=65"}},
      std::pair<std::string, Settings>{"mask-misindexed", {"batch=2", "mask=padding", "mask.lengths=[70,40]"}});
  const Investigated found = investigated_fault(fault, settings);
  CHECK_THAT(said(found.result), ContainsSubstring("also fit"));
  REQUIRE(found.result.causes.size() == 1);
  CHECK(found.result.causes[0].id == fault);
}

TEST_CASE("a fault in no hypothesis stays unexplained, with its stage") {
  const auto check = [](const std::string& stage, const FunctionBackend::Function& run) {
    Index calls = 0;
    FunctionBackend backend([&](const Problem& problem) {
      ++calls;
      return run(problem);
    });
    const Investigated found = investigated(backend, problem_of({"mask=causal"}));
    CHECK_THAT(said(found.result), ContainsSubstring("unexplained") && ContainsSubstring("departure in the " + stage) &&
                                       ContainsSubstring("Shrunk to"));
    CHECK(found.result.causes.empty());
    CHECK(calls <= 1 + 48 + 160);
  };
  check("mask", [](const Problem& problem) {
    const auto visible = [&](Index b, Index h, Index i, Index j) {
      return problem.mask().visible(b, h, i, j) && (i + j) % 7 != 3;
    };
    return honest(with_mask(problem, Mask::from_callable(problem.mask().shape(), visible)));
  });
  check("scores", [](const Problem& problem) {
    const Tensor q = problem.q().clone();
    multiply_in_place(q.sliced(3, 2, 3), -1);
    return honest(problem.with_inputs(q, problem.k(), problem.v()));
  });
  check("probabilities", [](const Problem& problem) { return multiplied(honest(problem), 1.1); });
  check("output", [](const Problem& problem) {
    const Tensor out = honest(problem);
    out.sliced(3, 5, 6).assign(out.sliced(3, 4, 5));
    return out;
  });
}

TEST_CASE("a pass or a crash costs no further call, and a crash under a probe is the last") {
  const Index crashing_call = GENERATE(1, 2, 100);
  Index calls = 0;
  FunctionBackend backend([&](const Problem& problem) {
    if (++calls == crashing_call) throw BackendCrash("it fell over");
    return multiplied(honest(problem), crashing_call == 2 ? 2 : 1);
  });
  const Investigated found = investigated(backend, problem_of({}));
  CHECK(calls == (crashing_call == 2 ? 2 : 1));
  if (crashing_call != 2) return;
  CHECK(found.result.verdict == Verdict::fail);
  CHECK_THAT(said(found.result), ContainsSubstring("it fell over") && ContainsSubstring("No smaller case"));
}

TEST_CASE("a cut has its box of the inputs, and so of the reference's output") {
  const Problem problem = problem_of({"batch=2", "heads=4", "kv_heads=2", "mask=top-k", "bias=true", "sinks=true",
                                      GENERATE("layout=bshd", "view=sliced", "view=broadcast")});
  Cut cut = Cut::whole(problem.shape());
  cut.batches = {1, 2};
  cut.heads = {3, 4};
  cut.rows = {20, 50};
  const Problem part = cut_problem(problem, cut);
  const std::vector<double> expected =
      make_oracle(problem)->exact().out.sliced(0, 1, 2).sliced(1, 3, 4).sliced(2, 20, 50).values();
  const std::vector<double> got = make_oracle(part)->exact().out.values();
  CHECK(std::ranges::equal(got, expected, [](double a, double b) { return std::abs(a - b) < 1e-12; }));
  CHECK(has_gaps(part.k()) == has_gaps(problem.k()));
}

TEST_CASE("shrinking keeps what the fault needs, and drops the rest") {
  const Investigated found =
      investigated_fault("gqa-mapping", {"batch=2", "heads=6", "kv_heads=2", "mask=causal", "softcap=20"});
  const Problem small = found.small.value();
  CHECK(small.describe() == "bf16 1x6/2x1x8");
  CHECK_FALSE((small.mask().is_given() || small.terms().softcap));
}

TEST_CASE("check judges a written dump with no flags") {
  const Problem problem = problem_of(
      {"mask=top-k", "bias=true", "sinks=true", "alibi=true", "softcap=5", "scale=0.3", "layout=bshd", "kv_heads=1"});
  const TemporaryFolder folder;
  const auto verdict = [&](Backend& backend) {
    CHECK(write_dump(folder / "case.safetensors", problem, backend.run(problem), {}));
    const DumpedCalls calls(read_dumps({folder / "case.safetensors"}), {}, DumpedCalls::Needs::outputs);
    return overall_verdict(check_calls(calls, {}, make_oracle));
  };
  CHECK(verdict(*make_honest_twin()) == Verdict::pass);
  CHECK(verdict(*make_faulty_backend("softcap")) == Verdict::fail);
}

TEST_CASE("a dump's name stays in its folder, and tells texts apart") {
  CHECK_THAT(dump_file_name("../a/b c"), Catch::Matchers::StartsWith("a-b-c-"));
  CHECK(dump_file_name("a/b") != dump_file_name("a b"));
  CHECK(dump_file_name(std::string(1000, 'x')).size() < 80);
}

}  // namespace
}  // namespace attnparity::testing
